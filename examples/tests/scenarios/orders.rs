use workflow_examples::orders::{Order, Shop, WeatherService, builder, purchase};
use workflow_runtime::{ProcessCall, hours};

use crate::Rig;

fn to(city: &str) -> ProcessCall<purchase> {
    purchase(Order { product: "a hat".into(), city: city.into() })
}

#[tokio::test]
async fn later_purchases_overtake_unless_they_share_a_key() {
    let rig = Rig::new(builder).await;
    let shop = Shop::beside(&rig.database);
    for (id, call) in [
        ("slow", to("Nuuk").in_order("a")),
        ("second", to("Lisbon").in_order("a")),
        ("other key", to("Lisbon").in_order("b")),
        ("third", to("Bergen").in_order("a")),
        ("no key", to("Bergen")),
    ] {
        rig.restarted().await.start(id, call).await.unwrap();
    }
    rig.advance(hours(3)).await.unwrap();
    assert_eq!(shop.sales().unwrap(), ["other key", "no key"]);
    WeatherService::beside(&rig.database).report("Nuuk", "snowing").unwrap();
    rig.restarted().await.advance(hours(1)).await.unwrap();
    assert_eq!(shop.sales().unwrap(), ["other key", "no key", "slow", "second", "third"]);
}

#[tokio::test]
async fn the_caller_is_answered_and_the_trace_has_each_request_and_response() {
    let rig = Rig::new(builder).await;
    let handle = rig.start("p", to("Lisbon")).await.unwrap();
    assert_eq!(handle.result().await.unwrap().unwrap(), "a hat is on its way to Lisbon, where it is sunny");
    let history = handle.history().await.unwrap();
    let trace: Vec<_> = history[1..5].iter().map(|it| it.content.as_ref().unwrap().to_string()).collect();
    assert_eq!(trace, [r#"{"city": "Lisbon"}"#, r#""sunny""#, r#"{"product": "a hat", "weather": "sunny"}"#, "null"]);
}
