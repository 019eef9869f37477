//! One story for each of the three uses.

use workflow_runtime::{Engine, minutes, seconds};

use super::{Broker, Details, Quote, application, best_quote, builder, risk_group};
use crate::story::Stage;

pub async fn story() -> anyhow::Result<()> {
    let mut stage = Stage::new(builder).await?;
    let broker = Broker::beside(&stage.database);

    println!("Aggregation: four agents are asked, and `west` is dead.");
    stage.start("Q-1", best_quote(["north", "west", "south", "east"].map(String::from).to_vec())).await?;
    stage.idle().await?;
    let elsewhere = Engine::builder().connect(&stage.database).await?;
    let so_far: Option<Vec<Quote>> = elsewhere.any_instance("Q-1").exposed("quotes").await?;
    println!("Another program sees {:?}", so_far.unwrap_or_default());
    elsewhere.shutdown().await?;
    stage.restart().await?;
    stage.advance(minutes(10)).await?;
    println!("After ten minutes the best is {:?}", stage.instance::<best_quote>("Q-1").result().await?);

    println!("\nCollection: a customer sends three parts, and later comes back with all of them at once.");
    for details in [
        Details { model: Some("van".into()), ..Details::default() },
        Details { excess: Some(50_000), ..Details::default() },
        Details { age: Some(40), ..Details::default() },
        Details { age: Some(40), model: Some("roadster".into()), excess: Some(0) },
    ] {
        stage.send_or_start("customer-1", application(), details).await?;
        stage.idle().await?;
        println!("Quotes mailed so far: {:?}", broker.mail_to("customer-1")?);
    }

    println!("\nCache:");
    let lookups = (0..100).map(|lookup| {
        let engine = Engine::clone(&stage);
        async move { engine.start(format!("L-{lookup}"), risk_group("hatchback")).await }
    });
    for started in lookups.collect::<tokio::task::JoinSet<_>>().join_all().await {
        started?;
    }
    stage.advance(seconds(5)).await?;
    println!("100 lookups of one model called the back end {} time", broker.back_end_calls("hatchback")?);
    Ok(stage.shutdown().await?)
}
