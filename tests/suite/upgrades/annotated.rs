//! Edits that an annotation covers.

use super::*;

edit! {
    process_renamed,
    old {
        #[process] pub async fn flow(n: u32) -> u32 { event::<Ping>().await.0 }
    }
    new {
        #[process(name = "flow")] pub async fn renamed(n: u32) -> u32 { event::<Ping>().await.0 + 1 }
        use renamed as flow;
    }
    [], GoesOn(&[Send(1)], 2, "", &[])
}

edit! {
    step_renamed_with_a_new_argument,
    old {
        #[step] async fn pay(cents: u32) -> anyhow::Result<u32> { anyhow::bail!("down") }
        #[process] pub async fn flow(n: u32) -> u32 { pay(n).await.unwrap() }
    }
    new {
        #[step(name = "pay", upgrade(amount = cents, fee = || -> u32 { 3 }))]
        async fn transfer(amount: u32, fee: u32) -> anyhow::Result<u32> { Ok(amount + fee) }
        #[process] pub async fn flow(n: u32) -> u32 { transfer(n, 50).await.unwrap() }
    }
    [], GoesOn(&[Days(1)], 103, "", &[])
}

edit! {
    task_renamed,
    old {
        #[process] pub async fn flow(n: u32) -> u32 { ask("q").await }
    }
    new {
        #[task(name = "ask")] async fn query(question: &str) -> u32;
        #[process] pub async fn flow(n: u32) -> u32 { query("q").await + 1 }
    }
    [], GoesOn(&[Answer(1)], 2, "", &[])
}

edit! {
    event_renamed_with_one_in_the_mailbox,
    old {
        #[process] pub async fn flow(n: u32) -> u32 { ask("q").await + event::<Ping>().await.0 }
    }
    new {
        #[derive(Clone, Serialize, Deserialize, Event)] #[event(name = "Ping")] struct Pong(u32);
        #[process] pub async fn flow(n: u32) -> u32 { ask("q").await + event::<Pong>().await.0 }
    }
    [Send(5)], GoesOn(&[Answer(1)], 6, "", &[])
}

body_edit! {
    wait_renamed,
    { sleep(days(2)).await; 1 }
    [wait("sleep" => "pause")]
    { sleep(days(1)).await; sleep(days(7)).named("pause").await; 2 }
    [], GoesOn(&[Days(2)], 2, "", &[])
}

body_edit! {
    variable_renamed,
    { let a = 1; event::<Ping>().await.0 + a }
    [b = a]
    { let b = 7; event::<Ping>().await.0 + b }
    [], GoesOn(&[Send(2)], 3, "", &[])
}

body_edit! {
    variables_swap_names,
    { let (a, b) = (1, 2); event::<Ping>().await.0 + a * 10 + b }
    [a = b, b = a]
    { let (b, a) = (1, 2); event::<Ping>().await.0 + b * 10 + a }
    [], GoesOn(&[Send(0)], 12, "", &[])
}

body_edit! {
    new_variable,
    { let a = 4; event::<Ping>().await.0 + a }
    [fee = |a: u32, n: u32| -> u32 { a + n }]
    { let fee = 0; event::<Ping>().await.0 + fee }
    [], GoesOn(&[Send(1)], 105, "", &[])
}

body_edit! {
    type_converted,
    { let cents = "12".to_owned(); event::<Ping>().await.0 + cents.parse::<u32>().unwrap() }
    [cents = |cents: String| -> u32 { cents.parse().unwrap() }]
    { let cents = 0; event::<Ping>().await.0 + cents }
    [], GoesOn(&[Send(1)], 13, "", &[])
}

edit! {
    argument_converted,
    old {
        #[process] pub async fn flow(n: u32) -> u32 { event::<Ping>().await.0 + event::<Ping>().await.0 + n }
    }
    new {
        #[process(upgrade(n = |n: u32| -> (u32, u32) { (n, 2) }))]
        pub async fn flow(n: (u32, u32)) -> u32 { event::<Ping>().await.0 + event::<Ping>().await.0 + n.0 * n.1 }
    }
    [], GoesOn(&[Send(1), Send(2)], 203, "", &[])
}

body_edit! {
    shadowed_variable_confirmed,
    { let a = 1; event::<Ping>().await.0 + a }
    [a = a]
    { let a = 1; let a = a * 5; event::<Ping>().await.0 + a }
    [], GoesOn(&[Send(2)], 3, "", &[])
}

body_edit! {
    removed_wait_redirected,
    { let a = 1; ask("q").await + a }
    [redirect("ask" => "ping")]
    { let a = 1; event::<Ping>().named("ping").await.0 + a }
    [], GoesOn(&[Send(2)], 3, "", &[])
}

body_edit! {
    removed_step_redirected,
    { first().await.unwrap(); 1 }
    [redirect("first" => "other")]
    { second().named("other").await.unwrap(); 2 }
    [Fail("first")], GoesOn(&[], 2, "second", &[])
}

body_edit! {
    removed_arm_redirected,
    { race! { p = event::<Ping>() => p.0, () = sleep(days(1)) => 9 } }
    [redirect("sleep" => "ping"), wait("event Ping" => "ping")]
    { event::<Ping>().named("ping").await.0 }
    [], GoesOn(&[Days(3), Send(2)], 2, "", &[])
}

body_edit! {
    removed_construct_redirected,
    { let (a, b) = parallel!({ event::<Ping>().await.0 }, { ask("q").await }); a + b }
    [redirect("parallel" => "pause")]
    { sleep(days(1)).named("pause").await; 5 }
    [Send(1)], GoesOn(&[Days(1)], 5, "", &[])
}

body_edit! {
    move_confirmed,
    { first().await.unwrap(); event::<Ping>().await.0 }
    [accept("event Ping@9f5673")]
    { let p = event::<Ping>().await.0; first().await.unwrap(); p }
    [], GoesOn(&[Send(1)], 1, "first", &["first"])
}

body_edit! {
    event_removed,
    { ask("q").await + event::<Ping>().await.0 }
    [unread("Ping")]
    { let a = ask("q").await; event::<Stop>().await; a }
    [Send(1)], GoesOn(&[Answer(2), SendStop], 2, "", &["event Ping"])
}

body_edit! {
    loop_variable_converted,
    { let mut sum = 0; for x in [1_u32, 2] { event::<Ping>().await.0; sum += x; } sum }
    [x = |x: u32| -> u64 { u64::from(x) * 100 }]
    { let mut sum = 0; for x in [100_u64, 200] { event::<Ping>().await.0; sum += u32::try_from(x).unwrap(); } sum }
    [], GoesOn(&[Send(0), Send(0)], 300, "", &[])
}

body_edit! {
    loop_variable_renamed,
    { let mut sum = 0; for x in [1, 2] { event::<Ping>().await.0; sum += x; } sum }
    [y = x]
    { let mut sum = 0; for y in [1, 2] { event::<Ping>().await.0; sum += y; } sum }
    [], GoesOn(&[Send(0), Send(0)], 3, "", &[])
}
