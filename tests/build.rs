//! Writes seeded random programs for the differential tests.

use std::fmt::Write;

use fastrand::Rng;

const PROGRAMS: u64 = 40;

/// Every variable is a `u32`, apart from `list`, so that any expression fits anywhere.
struct Generator {
    rng: Rng,
    /// Names in scope, and whether each is `mut`. Few names, so that they shadow each other often.
    vars: Vec<(&'static str, bool)>,
    /// Labels in scope: whether each is a loop's, and whether its `break` has a value.
    labels: Vec<(String, bool, bool)>,
    next_label: u32,
}

impl Generator {
    fn var(&mut self) -> &'static str {
        self.vars[self.rng.usize(..self.vars.len())].0
    }

    fn mutable_var(&mut self) -> Option<&'static str> {
        let name = self.var();
        self.vars.iter().rfind(|var| var.0 == name).and_then(|var| var.1.then_some(name))
    }

    fn name(&mut self) -> &'static str {
        ["a", "b", "c"][self.rng.usize(..3)]
    }

    fn with<T>(&mut self, name: &'static str, generate: impl FnOnce(&mut Self) -> T) -> T {
        self.vars.push((name, false));
        let value = generate(self);
        self.vars.pop();
        value
    }

    fn labelled(&mut self, is_loop: bool, has_value: bool, generate: impl FnOnce(&mut Self, &str) -> String) -> String {
        self.next_label += 1;
        let label = format!("'l{}", self.next_label);
        self.labels.push((label.clone(), is_loop, has_value));
        let code = generate(self, &label);
        self.labels.pop();
        format!("{label}: {code}")
    }

    fn condition(&mut self, depth: u32) -> String {
        let inner = depth.saturating_sub(1);
        match self.rng.u32(..if depth == 0 { 2 } else { 6 }) {
            0 => format!("({}) % 2 == 0", self.expr(inner)),
            1 => format!("({}) < ({})", self.expr(inner), self.expr(inner)),
            2 => format!("flag({}).await", self.condition(inner)),
            3 => format!("({} && {})", self.condition(inner), self.condition(inner)),
            4 => format!("({} || {})", self.condition(inner), self.condition(inner)),
            _ => format!("!({})", self.condition(inner)),
        }
    }

    fn expr(&mut self, depth: u32) -> String {
        let (inner, name) = (depth.saturating_sub(1), self.name());
        match self.rng.u32(..if depth == 0 { 4 } else { 15 }) {
            0 => format!("{}_u32", self.rng.u32(..9)),
            1 => self.var().to_owned(),
            2 => format!("log({})", self.var()),
            3 => format!("num({}).await", self.var()),
            4 | 5 => format!("num({}).await", self.expr(inner)),
            6 => format!("((({}) + ({})) % 97)", self.expr(inner), self.expr(inner)),
            7 => format!("u32::max({}, {})", self.expr(inner), self.expr(inner)),
            8 => format!("(if {} {} else {})", self.condition(inner), self.block(inner, true), self.block(inner, true)),
            9 => format!(
                "(match ({}) % 3 {{ 0 => {}, {name} if {} => {}, {name} => {} }})",
                self.expr(inner),
                self.expr(inner),
                self.with(name, Generator::guard),
                self.with(name, |it| it.expr(inner)),
                self.with(name, |it| it.block(inner, true)),
            ),
            10 => format!("({})", self.block(inner, true)),
            11 => format!("({})", self.labelled(false, true, |it, _| it.block(inner, true))),
            12 => format!("half({}).await.unwrap_or({})", self.expr(inner), self.rng.u32(..9)),
            13 => format!("shield!({})", self.block(inner, true)),
            _ => format!("cancel_on!(sleep(days(1)), {{ num(0).await; {} }}).unwrap()", self.block(inner, true)),
        }
    }

    /// A guard must not assign to what is being matched, so it stays simple.
    fn guard(&mut self) -> String {
        let test = format!("{} % 2 == 1", self.var());
        if self.rng.bool() { format!("flag({test}).await") } else { test }
    }

    fn statement(&mut self, depth: u32) -> String {
        let (inner, name) = (depth.saturating_sub(1), self.name());
        match self.rng.u32(..if depth == 0 { 5 } else { 11 }) {
            0 | 1 => {
                let (value, is_mut) = (self.expr(depth), self.rng.bool());
                self.vars.push((name, is_mut));
                format!("let {}{name} = {value};", if is_mut { "mut " } else { "" })
            }
            2 => match (self.mutable_var(), self.rng.bool()) {
                (Some(var), true) => format!("{var} = {};", self.expr(depth)),
                (Some(var), false) => format!("{var} ^= {};", self.expr(depth)),
                (None, _) => format!("log({});", self.expr(depth)),
            },
            3 => format!("list.push({});", self.expr(0)),
            4 => format!("if {} {{ {}; }}", self.condition(0), self.jump()),
            5 => format!("if {} {}", self.condition(inner), self.block(inner, false)),
            6 => self.labelled(true, false, |it, _| {
                format!("for {name} in 0..2_u32 {}", it.with(name, |it| it.block(inner, false)))
            }),
            7 => {
                let items = format!("[{}, {}]", self.expr(0), self.expr(0));
                self.labelled(true, false, |it, _| {
                    format!("for {name} in {items} {}", it.with(name, |it| it.block(inner, false)))
                })
            }
            8 => {
                let test = self.condition(0);
                let body = self.labelled(true, false, |it, _| {
                    format!("while rounds < 2 && {test} {{ rounds += 1; {} }}", it.block(inner, false))
                });
                format!("{{ let mut rounds = 0; {body} }}")
            }
            9 => {
                let (value, test) = (self.expr(inner), self.with(name, Self::guard));
                format!(
                    "if let Some({name}) = u32::checked_sub({value}, 1) && {test} {}",
                    self.with(name, |it| it.block(inner, false))
                )
            }
            _ => {
                let code =
                    format!("let Some({name}) = u32::checked_sub({}, 1) else {{ {} }};", self.expr(inner), self.jump());
                self.vars.push((name, false));
                code
            }
        }
    }

    fn jump(&mut self) -> String {
        if self.labels.is_empty() || self.rng.u32(..6) == 0 {
            return format!("return ({}, list)", self.expr(0));
        }
        match self.labels[self.rng.usize(..self.labels.len())].clone() {
            (label, true, _) if self.rng.bool() => format!("continue {label}"),
            (label, _, true) => format!("break {label} {}", self.expr(0)),
            (label, ..) => format!("break {label}"),
        }
    }

    fn block(&mut self, depth: u32, has_value: bool) -> String {
        let scope = self.vars.len();
        let statements: String = (0..self.rng.u32(1..4)).map(|_| self.statement(depth) + "\n").collect();
        let value = if has_value { self.expr(depth) } else { String::new() };
        self.vars.truncate(scope);
        format!("{{ {statements} {value} }}")
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=FIRST_PROGRAM_SEED");
    let first_seed: u64 = std::env::var("FIRST_PROGRAM_SEED").map_or(Ok(0), |seed| seed.parse())?;
    let mut code = String::new();
    for seed in first_seed..first_seed + PROGRAMS {
        let vars = vec![("n", false), ("a", true)];
        let mut generator = Generator { rng: Rng::with_seed(seed), vars, labels: Vec::new(), next_label: 0 };
        let body = generator.block(3, true);
        writeln!(
            code,
            "cases! {{ fn seed_{seed}(n: u32) -> (u32, Vec<u32>) {{
                let (mut a, mut list) = (num(n).await, Vec::new());
                let result = {body};
                (result + a, list)
            }} }}"
        )?;
    }
    Ok(std::fs::write(std::path::Path::new(&std::env::var("OUT_DIR")?).join("generated.rs"), code)?)
}
