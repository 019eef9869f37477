use workflow_examples::quotes::{Broker, Details, Quote, application, best_quote, builder, risk_group};
use workflow_runtime::{Engine, InstanceFilter, Status, hours, minutes, seconds};

use crate::{ID, Rig};

fn asking(agents: &[&str]) -> workflow_runtime::ProcessCall<best_quote> {
    best_quote(agents.iter().map(|&agent| agent.to_owned()).collect())
}

#[tokio::test]
async fn quotes_can_be_read_while_a_dead_agent_is_waited_for_and_afterwards() {
    let rig = Rig::new(builder).await;
    let handle = rig.start(ID, asking(&["north", "dead", "south"])).await.unwrap();
    let elsewhere = Engine::builder().connect(&rig.database).await.unwrap().any_instance(ID);
    rig.restarted().await.advance(minutes(9)).await.unwrap();
    assert_eq!(elsewhere.info().await.unwrap().status, Status::Running);
    assert_eq!(elsewhere.exposed::<Vec<Quote>>("quotes").await.unwrap().unwrap().len(), 2);
    rig.restarted().await.advance(minutes(1)).await.unwrap();
    assert_eq!(handle.result().await.unwrap(), Some(Quote { agent: "south".into(), cents: 48_000 }));
    assert_eq!(elsewhere.exposed::<Vec<Quote>>("quotes").await.unwrap().unwrap().len(), 2);
}

#[tokio::test]
async fn with_every_answer_in_there_is_no_waiting() {
    let rig = Rig::new(builder).await;
    assert_eq!(
        rig.start("all", asking(&["east", "north"])).await.unwrap().result().await.unwrap().unwrap().agent,
        "north"
    );
    assert_eq!(rig.start("none", asking(&[])).await.unwrap().result().await.unwrap(), None);
}

#[tokio::test]
async fn details_in_any_order_or_at_once_give_one_quote_each_time() {
    let rig = Rig::new(builder).await;
    let broker = Broker::beside(&rig.database);
    let orders: [&[u8]; 5] = [&[1, 2, 4], &[4, 2, 1], &[2, 2, 5], &[7], &[6, 1]];
    for (round, order) in orders.into_iter().enumerate() {
        for parts in order {
            assert_eq!(broker.mail_to(ID).unwrap().len(), round);
            let has = |part| parts & part != 0;
            let details =
                Details { age: has(1).then_some(40), model: has(2).then(|| "van".into()), excess: has(4).then_some(0) };
            rig.restarted().await.send_or_start(ID, application(), details).await.unwrap();
            rig.idle().await.unwrap();
        }
    }
    assert_eq!(broker.mail_to(ID).unwrap(), [45_000; 5]);
}

#[tokio::test]
async fn a_hundred_lookups_call_the_back_end_once_until_the_answer_expires() {
    let rig = Rig::new(builder).await;
    let broker = Broker::beside(&rig.database);
    rig.stop().await.unwrap();
    for lookup in 0..100 {
        rig.start(lookup.to_string(), risk_group("van")).await.unwrap();
    }
    rig.restart().await.unwrap();
    rig.advance(seconds(2)).await.unwrap();
    assert_eq!(rig.instances(InstanceFilter::default().status(Status::Completed)).await.unwrap().len(), 100);
    for (wait, calls) in [(minutes(59), 1), (hours(1), 2)] {
        rig.restarted().await.advance(wait).await.unwrap();
        assert_eq!(rig.start(format!("call {calls}"), risk_group("van")).await.unwrap().result().await.unwrap(), Ok(9));
        assert_eq!(broker.back_end_calls("van").unwrap(), calls);
    }
    assert!(rig.start(ID, risk_group("tank")).await.unwrap().result().await.unwrap().unwrap_err().is_permanent());
}
