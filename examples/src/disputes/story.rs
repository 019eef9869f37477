//! Four disputes, a restart and a deadline.

use workflow_runtime::days;

use super::{
    Bank, CustomerCancel, Dispute, Finding, MerchantResponse, Review, Winner, arbitrate, builder, close_unanswered,
    dispute, investigate, ops_review, process_cancellation,
};
use crate::story::Stage;

const CASES: [(&str, &str, u32); 4] = [
    ("D-1", "charged twice", 12_950),
    ("D-2", "goods never came", 8_000),
    ("D-3", "not my purchase", 45_000),
    ("D-4", "wrong amount", 1_999),
];

pub async fn story() -> anyhow::Result<()> {
    let mut stage = Stage::new(builder).await?;
    for (id, reason, cents) in CASES {
        println!("{id}: a customer disputes {cents} cents: {reason}");
        let case =
            Dispute { account: format!("account-{id}"), merchant: "the shop".into(), cents, reason: reason.into() };
        stage.start(id, dispute(case)).await?;
    }

    println!();
    stage.answer::<ops_review>("D-1", Review::MoreDocs).await?;
    for id in ["D-1", "D-2", "D-3"] {
        stage.answer::<ops_review>(id, Review::Captured).await?;
        stage.answer::<investigate>(id, Finding::Chargeback).await?;
    }
    println!("D-4: the customer cancels while the review is still open");
    let cancel = CustomerCancel { reason: "I found the receipt".into() };
    stage.acting_as("customer").instance::<dispute>("D-4").send(cancel).await?;

    stage.restart().await?;
    stage.answer::<process_cancellation>("D-4", ()).await?;
    println!("D-1: the merchant accepts");
    stage.instance::<dispute>("D-1").send(MerchantResponse::Accepted).await?;
    println!("D-3: the merchant contests");
    stage.instance::<dispute>("D-3").send(MerchantResponse::Represented { evidence: "a signed slip".into() }).await?;
    stage.answer::<arbitrate>("D-3", Winner::Merchant).await?;
    println!("D-2: 30 days pass with no reply");
    stage.advance(days(30)).await?;
    stage.answer::<close_unanswered>("D-2", ()).await?;

    stage.print_history("D-4").await?;
    let bank = Bank::beside(&stage.database);
    for (id, ..) in CASES {
        let outcome = stage.instance::<dispute>(id).result().await??;
        println!("{id} ended as {outcome:?}, with the postings {:?}", bank.postings(&format!("account-{id}"))?);
    }
    Ok(stage.shutdown().await?)
}
