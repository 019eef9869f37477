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
    /// The variables that are alive, each with what tells it from others of its name.
    alive: BTreeMap<String, String>,
    /// What tells it from other waits of its name.
    context: String,
}

impl WaitShape {
    fn of(program: &Program, site: &Site) -> Self {
        let vars = site.def.live.iter().map(|&index| &program.def.vars[index as usize]);
        let arguments = program.def.params.iter().map(|param| (param.name.to_owned(), String::new()));
        Self {
            waits_for: match (site.target, site.def.kind) {
                (Some(Target::Step(step)), _) => format!("step {}", step.name),
                (Some(Target::Task(task)), _) => format!("task {}", task.name),
                (Some(Target::Call(process)), _) => format!("process {}", process.name),
                (Some(target), _) => target.name(),
                (None, SiteKind::Wait | SiteKind::Exit) => "nothing".to_owned(),
                (None, _) => "its body".to_owned(),
            },
            within: site.def.within.map(|index| program.site(index).name.to_string()),
            alive: arguments.chain(vars.map(|var| (var.name.to_owned(), var.origin.to_owned()))).collect(),
            context: if site.is_repeated { site.def.context.to_owned() } else { String::new() },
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
        } else if self.context != new.context {
            "cannot be told from another wait of that name".to_owned()
        } else {
            "keeps a variable that is now bound differently".to_owned()
        })
    }
}

impl Shape {
    pub fn of(code: &Code, root: &Program) -> Self {
        let waits = |program: &Program| {
            program.sites.iter().map(|site| (site.name.to_string(), WaitShape::of(program, site))).collect()
        };
        Self(code.inlined(root).map(|program| (program.name.to_string(), waits(program))).collect())
    }

    /// The first way in which `new` differs, in words for the operator.
    pub fn difference(&self, new: &Self) -> Option<String> {
        for (process, waits) in &self.0 {
            let Some(new_waits) = new.0.get(process) else {
                return Some(format!("the process `{process}` is no longer called"));
            };
            for (name, wait) in waits {
                let change = new_waits.get(name).map_or(Some("is gone".to_owned()), |new| wait.difference(new));
                if let Some(change) = change {
                    return Some(format!("the wait `{name}` in `{process}` {change}"));
                }
            }
            if let Some(name) = new_waits.keys().find(|name| !waits.contains_key(*name)) {
                return Some(format!("the wait `{name}` in `{process}` is new"));
            }
        }
        None
    }
}
