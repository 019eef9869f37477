//! Variables across waits: shadowing, moves, references, inference, inner items and `#[cfg]`.

use std::collections::HashMap;

use super::{Pair, log};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
enum Light {
    Red,
    Green(u32),
}

cases! {
    fn shadowing(n: u32) -> (String, u32, Vec<u32>) {
        let mut x = vec![n];
        let y = n;
        let y = y + num(y).await;
        if n > 1 {
            x.push(1);
            let x = x.len() as u32;
            let y = format!("{y}");
            num(x).await;
            log((x, y));
        }
        x.push(num(3).await);
        for x in 0..2 { num(x).await; }
        match x.len() { x => { num(x as u32).await; } }
        let z = x;
        let x = text("x").await;
        (x, y, z)
    }

    fn a_shadowed_variable_at_a_break(n: u32) -> u32 {
        let mut x = n;
        loop {
            x += num(1).await;
            { let x = "hidden"; if log(x).len() > 1 { break; } }
        }
        x
    }

    fn mutable_arguments(mut n: u32) -> u32 {
        n += 1;
        n += num(n).await;
        num(n).await + n
    }

    fn partial_moves(n: u32) -> (u32, String) {
        let pair = Pair { name: "a".into(), count: n };
        let name = pair.name;
        text(&name).await;
        let other = Pair { name: "b".into(), count: pair.count };
        num(0).await;
        let Pair { name, .. } = other;
        if n > 1 { num(1).await; }
        let both = (name, Pair::default());
        drop(both.1);
        num(2).await;
        (pair.count + other.count, both.0)
    }

    fn late_initialisation(n: u32) -> (u32, String, u32) {
        let (a, b, pair);
        let mut c;
        num(0).await;
        if n > 1 { a = num(n).await; b = "big"; } else { a = 0; b = "small"; }
        pair = Pair { name: b.to_owned(), count: a };
        let name = pair.name;
        c = num(1).await;
        c += num(2).await;
        (a + pair.count, name, c)
    }

    fn moved_and_assigned_again(n: u32) -> Vec<u32> {
        let mut v = vec![n];
        for _ in 0..2 {
            let taken = v;
            let next = num(taken[0]).await;
            v = vec![next + 1];
        }
        v
    }

    fn destructuring_assignment(n: u32) -> (u32, u32) {
        let (mut a, mut b) = (n, 1);
        (a, b) = (b, num(a).await);
        [a, b] = [num(b).await, a];
        (a, b)
    }

    fn references(n: u32) -> String {
        let pairs = vec![Pair { name: "a".into(), count: 1 }, Pair { name: "b".into(), count: 2 }];
        let mut best = &pairs[0];
        let (name, slice, found, words) = (&best.name, &pairs[1..], pairs.iter().find(|it| it.count == n), vec!["x", "y"]);
        for i in 0..2 {
            if num(i).await < n { best = &pairs[i as usize]; }
        }
        format!("{} {name} {slice:?} {found:?} {words:?}", best.name)
    }

    fn types_are_inferred_from_later_code(n: u32) -> (usize, u8, Option<u64>) {
        let mut seen = HashMap::new();
        let mut small = 0;
        let mut last = None;
        let parsed = "7".parse().unwrap();
        for i in 0..2 {
            num(i).await;
            if let Some(previous) = last { log::<u64>(previous); }
            seen.insert(i, "v".to_owned());
            last = Some(n.into());
            small += 1;
        }
        log::<i16>(parsed);
        (seen.len(), small, last)
    }

    fn constants_look_like_bindings(n: u32) -> u32 {
        use Light::*;
        const TWO: u32 = 2;
        let light = if n == 0 { Red } else { Green(n) };
        let N = n;
        match light {
            Red => { num(0).await; log(Red); N }
            Green(TWO) => num(TWO).await + TWO,
            Green(other) => match None::<u32> { None => num(other).await + log(None).unwrap_or(N), Some(x) => x },
        }
    }

    fn inner_items(n: u32) -> String {
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        struct Local(u32);
        impl Local { fn next(&self) -> Self { Self(self.0 + helper()) } }
        let local = Local(n);
        let first = {
            use std::cmp::max as pick;
            fn helper() -> u32 { 10 }
            num(0).await;
            pick(helper(), num(1).await)
        };
        let second = {
            use std::cmp::min;
            #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
            enum Inner { One }
            let inner = Inner::One;
            format!("{} {inner:?}", min(helper(), num(5).await))
        };
        fn helper() -> u32 { 2 }
        format!("{:?} {first} {second}", local.next())
    }

    fn inner_macros_see_their_variables(n: u32) -> u32 {
        let mut total = n;
        macro_rules! add { ($by:expr) => { total += $by }; }
        num(0).await;
        add!(1);
        let result = { let total = 50; num(total).await; add!(total); total };
        num(2).await;
        add!(2);
        total + result
    }

    fn variables_used_only_in_macros(n: u32) -> String {
        let (a, b, width, json) = (n, vec![n], 4, "j");
        num(0).await;
        let shown = format!("{a:width$} {{b}}");
        num(1).await;
        format!("{shown} {} {}", serde_json::json!({ "k": json, "b": b }), matches!(n, m if m == a))
    }

    fn names_of_generated_code(n: u32) -> u32 {
        let (__frame, __next, __segment, __wait, __items, r#type) = (1, 2, 3, 4, 5, n);
        for __watchdog in [1, 2] { num(__watchdog + __wait).await; }
        __frame + __next + __segment + __wait + __items + r#type
    }

    fn a_reference_and_its_owner_cross_a_join(n: u32) -> usize {
        let mut found = Vec::new();
        let mut s = text(" a").await;
        s = s.to_uppercase();
        let t = s.trim();
        found.push(s.as_str());
        let regions = ["eu", "us"];
        if n > 1 { num(1).await; }
        t.len() + s.len() + found[0].len() + regions[1].len()
    }

    fn unused_errors_are_not_guards(n: u32) -> u32 {
        let _unused = "x".parse::<u32>();
        let _list = vec![std::cell::Cell::new(1)];
        match "x".parse::<u32>() { Ok(m) => m, Err(_e) => num(n).await }
    }

    fn a_static_in_an_inner_function_exists_once(n: u32) -> u32 {
        if n < 9 {
            fn id() -> u32 {
                static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
                NEXT.fetch_add(1, std::sync::atomic::Ordering::SeqCst)
            }
            let first = id();
            num(0).await;
            return id() - first;
        }
        0
    }

    fn cfg_on_statements(n: u32) -> u32 {
        #[cfg(any())]
        let x = no_such_step().await;
        #[cfg(all())]
        let x = num(n).await;
        #[cfg(any())]
        no_such_step(x).await;
        #[cfg(test)]
        { num(1).await; }
        match x {
            #[cfg(any())]
            2 => no_such_step().await,
            #[allow(unused)]
            _ => num(x).await + x,
        }
    }

    fn what_is_not_needed_later_need_not_be_data(n: u32) -> u32 {
        let lock = std::sync::Mutex::new(n);
        let guard = lock.lock().unwrap();
        let value = *guard;
        drop(guard);
        let _ignored = num(value).await;
        let cell = std::cell::Cell::new(num(1).await);
        cell.get() + value
    }
}
