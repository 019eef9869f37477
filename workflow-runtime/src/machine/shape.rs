//! What stored instances rely on in the code that wrote them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::program::{Code, Program, Site, SiteKind, Target};

/// The waits of a process and of those that it calls inline, by process and wait name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape(BTreeMap<String, BTreeMap<String, WaitShape>>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct WaitShape {
    /// Such as `step credit`.
    waits_for: String,
    /// The construct around it.
    within: Option<String>,
    /// The wait before it in the source. Moving a step across a wait would repeat or skip it.
    follows: Option<String>,
    conditions: String,
    /// The variables that are alive: how many constructs lie around each, and what tells it from others of its name.
    alive: BTreeMap<String, (u16, String)>,
    /// What tells it from other waits of its name.
    source: String,
}

impl WaitShape {
    fn of(program: &Program, site: &Site, follows: Option<&Site>) -> Self {
        let vars = site.def.live.iter().map(|&index| &program.def.vars[index as usize]);
        let arguments = program.def.params.iter().map(|param| (param.name.to_owned(), (0, String::new())));
        Self {
            waits_for: match (site.target, site.def.kind) {
                (Some(Target::Step(step)), _) => format!("step {}", step.name),
                (Some(Target::Task(task)), _) => format!("task {}", task.name),
                (Some(Target::Call(process)), _) => format!("process {}", process.name),
                (Some(Target::Child(process)), _) => format!("child {}", process.name),
                (Some(target), _) => target.name(),
                (None, SiteKind::Wait | SiteKind::Exit) => "nothing".to_owned(),
                (None, _) => "its body".to_owned(),
            },
            within: site.def.within.map(|index| program.site(index).name.to_string()),
            alive: arguments.chain(vars.map(|var| (var.name.to_owned(), (var.depth, var.origin.to_owned())))).collect(),
            follows: follows.map(|it| it.name.to_string()),
            conditions: site.def.conditions.to_owned(),
            source: if site.is_repeated { site.def.source.to_owned() } else { String::new() },
        }
    }

    fn difference(&self, new: &Self) -> Option<String> {
        let missing = |a: &Self, b: &Self| a.alive.keys().find(|name| !b.alive.contains_key(*name)).cloned();
        Some(if self == new {
            return None;
        } else if self.waits_for != new.waits_for {
            format!("now waits for {}", new.waits_for)
        } else if self.within != new.within {
            "is inside another construct".to_owned()
        } else if let Some(name) = missing(new, self) {
            format!("now keeps the variable `{name}`")
        } else if let Some(name) = missing(self, new) {
            format!("no longer keeps the variable `{name}`")
        } else if self.follows != new.follows {
            "has moved among the other waits".to_owned()
        } else if self.conditions != new.conditions {
            "is under another condition".to_owned()
        } else if self.source != new.source {
            "cannot be told from another wait of that name".to_owned()
        } else {
            "keeps a variable that is now bound differently".to_owned()
        })
    }
}

impl Shape {
    pub fn of(code: &Code, root: &Program) -> Self {
        let waits = |program: &Program| {
            let before = [None].into_iter().chain(program.sites.iter().map(Some));
            let shapes =
                program.sites.iter().zip(before).map(|(site, before)| (site, WaitShape::of(program, site, before)));
            shapes.map(|(site, shape)| (site.name.to_string(), shape)).collect()
        };
        Self(code.inlined(root).map(|program| (program.name.to_string(), waits(program))).collect())
    }

    /// The first way in which `new` differs, in words for the operator.
    pub fn difference(&self, new: &Self) -> Option<String> {
        for (process, waits) in &self.0 {
            let Some(new_waits) = new.0.get(process) else {
                return Some(format!("the process `{process}` is no longer called"));
            };
            let added =
                new_waits.keys().filter(|name| !waits.contains_key(*name)).map(|name| (name, "is new".to_owned()));
            let gone =
                waits.keys().filter(|name| !new_waits.contains_key(*name)).map(|name| (name, "is gone".to_owned()));
            let changed = waits.iter().filter_map(|(name, wait)| Some((name, wait.difference(new_waits.get(name)?)?)));
            if let Some((name, change)) = gone.chain(added).chain(changed).next() {
                return Some(format!("the wait `{name}` in `{process}` {change}"));
            }
        }
        None
    }
}
