//! The tables that tell the runtime of a process's variables and sites. Its shape is made from them.

use std::collections::HashMap;

use proc_macro2::TokenStream;

use super::Emitter;
use crate::process::ir::{self, SiteKind, VarId, VarKind, number};
use crate::process::liveness::Keep;
use crate::runtime;

impl Emitter<'_> {
    /// Items are stored with only these variables, by position, so the shape has to say which they are.
    fn keeping(&self, item: &[VarId]) -> String {
        let kept = item.iter().filter(|&&var| self.is_kept(var));
        kept.fold(String::new(), |text, &var| text + "; keeps " + &self.program.vars[var].name)
    }

    pub fn var_table(&self) -> TokenStream {
        let (rt, mut seen) = (runtime(), HashMap::<&str, usize>::new());
        let rows = self.table.iter().map(|&id| {
            let var = &self.program.vars[id];
            let (depth, is_argument) = (var.depth, var.kind == VarKind::Argument);
            let name = if self.plan.keep[id] == Keep::Passing {
                String::new()
            } else {
                let count = seen.entry(&var.name).or_default();
                *count += usize::from(!is_argument);
                if *count > 1 { format!("{}#{count}", var.name) } else { var.name.clone() }
            };
            let is_plain = is_argument || (var.kind == VarKind::Local && !var.facts.shadows && !var.facts.is_shadowed);
            let origin = if is_plain { String::new() } else { var.origin.clone() + &self.keeping(&var.item) };
            code!(#rt::VarDef { name: #name, depth: #depth, is_argument: #is_argument, origin: #origin },)
        });
        rows.collect()
    }

    pub fn site_table(&self) -> TokenStream {
        let rt = runtime();
        let rows = self.program.sites.iter().map(|site| {
            let ir::Site { label, depth, source, .. } = site;
            let mut conditions = site.conditions.clone();
            let numbers = |all: &[usize]| all.iter().copied().map(number).collect::<Vec<_>>();
            let kind = match &site.kind {
                SiteKind::Await | SiteKind::RaceArm | SiteKind::Trigger => code!(Wait),
                SiteKind::Exit => code!(Exit),
                SiteKind::Shield { body } => {
                    let body = number(*body);
                    code!(Shield { body: #body })
                }
                SiteKind::CancelOn { body, trigger } => {
                    let (body, trigger) = (number(*body), number(*trigger));
                    code!(CancelOn { body: #body, trigger: #trigger })
                }
                SiteKind::Parallel { branches } => {
                    conditions = format!("{conditions}; {} branches", branches.len());
                    let branches = numbers(branches);
                    code!(Parallel { branches: &[#(#branches),*] })
                }
                SiteKind::Meanwhile { branches } => {
                    let branches = numbers(branches);
                    code!(Meanwhile { branches: &[#(#branches),*] })
                }
                SiteKind::Each { body, item } => {
                    conditions = format!("{conditions}; {source}{}", self.keeping(item));
                    let body = number(*body);
                    code!(Each { body: #body })
                }
            };
            let within = site.within.map(number).map_or_else(|| code!(None), |within| code!(Some(#within)));
            let (segment, live) = (number(site.resume), self.plan.live(site.node).iter().map(|&var| self.index(var)));
            code! {
                #rt::SiteDef {
                    kind: #rt::SiteKind::#kind,
                    label: #label,
                    segment: #segment,
                    depth: #depth,
                    within: ::core::option::Option::#within,
                    live: &[#(#live),*],
                    conditions: #conditions,
                    source: #source,
                },
            }
        });
        rows.collect()
    }
}
