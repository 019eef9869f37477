//! Two purchases that may overtake each other, and two that may not.

use workflow_runtime::{days, hours};

use super::{Order, Shop, WeatherService, builder, purchase};
use crate::story::Stage;

pub async fn story() -> anyhow::Result<()> {
    let mut stage = Stage::new(builder).await?;
    let (weather, shop) = (WeatherService::beside(&stage.database), Shop::beside(&stage.database));
    let order = |product: &str, city: &str| purchase(Order { product: product.into(), city: city.into() });

    println!("The weather stations of Tromsø and Nuuk are down.");
    stage.start("released-1", order("a parka", "Tromsø")).await?;
    stage.start("released-2", order("a hat", "Lisbon")).await?;
    stage.start("ordered-1", order("boots", "Nuuk").in_order("customer-7")).await?;
    stage.start("ordered-2", order("an umbrella", "Bergen").in_order("customer-7")).await?;
    stage.advance(days(2)).await?;
    println!("After two days:");
    for id in ["released-1", "released-2", "ordered-1", "ordered-2"] {
        println!("  {}", stage.any_instance(id).info().await?);
    }

    stage.restart().await?;
    for city in ["Tromsø", "Nuuk"] {
        println!("{city} reports again.");
        weather.report(city, "snowing")?;
        stage.advance(hours(1)).await?;
    }
    println!("In the database: {:?}", shop.sales()?);
    println!("The last caller hears: {}", stage.instance::<purchase>("ordered-2").result().await??);
    stage.print_history("ordered-2").await?;
    Ok(stage.shutdown().await?)
}
