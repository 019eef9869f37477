//! Every order of events, answers, faults and deadlines in `disputes`, and in a copy with bugs planted in it.

use workflow_examples::disputes::{
    CustomerCancel, Dispute, Finding, MerchantResponse, Outcome, Receipt, Review, Winner, arbitrate, audit, close,
    close_unanswered, credit, dispute, investigate, notify_merchant, open_case, ops_review, process_cancellation,
    record, reverse_credit, set_status, tell_customer,
};
use workflow_runtime::prelude::*;
use workflow_runtime::testing::{Explorer, Flaw, explore};
use workflow_runtime::{Process, ProcessCall, Receives};

const ONE_CREDIT: &str = "the customer is credited at most once";
const LOSER_PAYS: &str = "a customer who lost keeps no credit";

fn case() -> Dispute {
    Dispute { account: "A".into(), merchant: "shop".into(), cents: 500, reason: "twice".into() }
}

fn explorer<P, A, B>(call: ProcessCall<P>) -> Explorer<P>
where
    P: Process<Output = Result<Outcome, Failure>> + Receives<CustomerCancel, A> + Receives<MerchantResponse, B>,
{
    explore(call)
        .event(CustomerCancel { reason: "found it".into() })
        .event(MerchantResponse::Accepted)
        .event(MerchantResponse::Represented { evidence: "signed".into() })
        .answers::<ops_review>([Review::MoreDocs, Review::Rejected, Review::WrittenOff, Review::Captured])
        .answers::<investigate>([Finding::WriteOff, Finding::Reject, Finding::Chargeback])
        .answers::<arbitrate>([Winner::Customer, Winner::Merchant])
        .answers::<process_cancellation>([()])
        .answers::<close_unanswered>([()])
        .step::<open_case>(|_| Ok(()))
        .step::<set_status>(|_| Ok(()))
        .step::<audit>(|_| Ok(()))
        .step::<tell_customer>(|_| Ok(()))
        .step::<notify_merchant>(|_| Ok(()))
        .step::<credit>(|(account, cents)| Ok(Receipt { account, cents }))
        .step::<reverse_credit>(|_| Ok(()))
        .cancel()
        .faults(2)
        .operator_resumes()
        .watch::<credit>()
        .watch::<reverse_credit>()
        .watch_answers::<arbitrate>()
        .always(ONE_CREDIT, |state| state.effects::<credit>().len() <= 1)
        .always("no more is taken back than was credited", |state| {
            let credited: u32 = state.effects::<credit>().iter().map(|(_, cents)| cents).sum();
            state.effects::<reverse_credit>().iter().map(|receipt| receipt.cents).sum::<u32>() <= credited
        })
        .at_end(LOSER_PAYS, |state, outcome| {
            let has_lost = state.answers::<arbitrate>() == [Winner::Merchant] || outcome == Some(Ok(Outcome::Lost));
            !has_lost || state.effects::<reverse_credit>().len() == state.effects::<credit>().len()
        })
        .at_end("a customer who won keeps the credit", |state, outcome| {
            !matches!(outcome, Some(Ok(Outcome::Won | Outcome::WonByDefault)))
                || (state.effects::<credit>().len(), state.effects::<reverse_credit>().len()) == (1, 0)
        })
}

#[test]
fn a_customer_is_never_credited_twice_or_left_credited_after_losing() {
    let report = explorer(dispute(case())).run();
    println!("{report}");
    report.assert_ok();
    assert!(report.unreached().is_empty() && report.unsampled_events().is_empty(), "{report}");
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Bug {
    /// A second call has a new idempotency key, and the first may have paid.
    CreditsAgainAfterFailure,
    /// A plain step is withdrawn by a cancel, and can fail.
    ReversesWithPlainStep,
    /// The deadline also cuts short what follows the merchant's reply.
    DeadlineCoversArbitration,
}

/// `dispute`, with the bug if there is one.
#[process]
async fn copy(#[inject] cx: &ProcessContext, case: Dispute, bug: Option<Bug>) -> Result<Outcome, Failure> {
    open_case(&case).await?;
    audit("opened").await?;

    let capture = cancel_on!(event::<CustomerCancel>(), {
        loop {
            let review = ops_review(&case).await;
            record(&format!("reviewed: {review:?}")).await?;
            match review {
                Review::MoreDocs => tell_customer("Please send us more documents.").await?,
                review => break review,
            }
        }
    });
    match capture {
        Err(cancel) => {
            process_cancellation(&case, &cancel.reason).await;
            record("cancelled").await?;
            return Ok(Outcome::Cancelled);
        }
        Ok(Review::Rejected) => return close(Outcome::Rejected).await,
        Ok(Review::WrittenOff) => return close(Outcome::WrittenOff).await,
        Ok(_) => {}
    }

    match investigate(&case).await {
        Finding::WriteOff => return close(Outcome::WrittenOff).await,
        Finding::Reject => return close(Outcome::Rejected).await,
        Finding::Chargeback => record("chargeback").await?,
    }

    let receipt = match credit(&case.account, case.cents).await {
        Err(_) if bug == Some(Bug::CreditsAgainAfterFailure) => credit(&case.account, case.cents).await?,
        credited => credited?,
    };
    notify_merchant(&case.merchant, case.cents).await?;
    if bug == Some(Bug::DeadlineCoversArbitration) {
        let settled = cancel_on!(sleep(days(30)), {
            if let MerchantResponse::Represented { evidence } = event::<MerchantResponse>().await
                && arbitrate(&case, &evidence).await == Winner::Merchant
            {
                cx.on_undo(reverse_credit(&receipt)).run().await;
                return close(Outcome::Lost).await;
            }
        });
        return close(if settled.is_ok() { Outcome::Won } else { Outcome::WonByDefault }).await;
    }
    race! {
        reply = event::<MerchantResponse>() => {
            if let MerchantResponse::Represented { evidence } = reply
                && arbitrate(&case, &evidence).await == Winner::Merchant
            {
                if bug == Some(Bug::ReversesWithPlainStep) {
                    reverse_credit(&receipt).await?;
                } else {
                    cx.on_undo(reverse_credit(&receipt)).run().await;
                }
                return close(Outcome::Lost).await;
            }
            close(Outcome::Won).await
        }
        () = sleep(days(30)) => {
            set_status("no reply").await?;
            close_unanswered(&case).await;
            close(Outcome::WonByDefault).await
        }
    }
}

/// Every bug lies beyond the eight moves that lead to the credit. `ending` is how its trace ends.
fn check_is_found(bug: Bug, faults: u32, invariant: &str, moves: usize, ending: &[&str]) {
    let explorer = explorer(copy(case(), Some(bug))).faults(faults);
    let report = explorer.run();
    let failure = report.failure().unwrap_or_else(|| panic!("{report}"));
    assert_eq!((failure.flaw(), failure.reason()), (Flaw::Invariant, invariant), "{report}");
    let trace: Vec<_> = failure.trace().lines().filter_map(|line| line.split("  //").next()).collect();
    assert!(trace.len() == moves && trace.ends_with(ending), "{report}");
    assert_eq!(explorer.replay(failure.trace()).failure(), Some(failure));
}

#[test]
fn the_copy_with_no_bug_has_the_states_of_the_original() {
    let report = explorer(copy(case(), None)).faults(0).run();
    report.assert_ok();
    assert_eq!(report.states(), explorer(dispute(case())).faults(0).run().states());
}

#[test]
fn a_second_call_of_credit_is_found() {
    let ending = [
        "credit takes effect, but its reply is lost",
        "the next deadline comes",
        "credit fails for good",
        "credit succeeds",
    ];
    check_is_found(Bug::CreditsAgainAfterFailure, 2, ONE_CREDIT, 12, &ending);
}

#[test]
fn a_reversal_that_can_be_skipped_is_found() {
    let ending = ["answer arbitrate with \"Merchant\"", "reverse_credit fails for good"];
    check_is_found(Bug::ReversesWithPlainStep, 1, LOSER_PAYS, 13, &ending);
}

#[test]
fn a_deadline_that_overtakes_the_reversal_is_found() {
    let ending = ["set_status succeeds", "audit succeeds", "tell_customer succeeds"];
    check_is_found(Bug::DeadlineCoversArbitration, 0, "a customer who won keeps the credit", 17, &ending);
}
