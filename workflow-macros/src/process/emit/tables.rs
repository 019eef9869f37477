//! The tables that tell the runtime of a process's variables and sites. Its shape is made from them.

use std::collections::HashMap;

use proc_macro2::{Literal, TokenStream};

use super::Emitter;
use crate::process::ir::{self, SiteKind, VarId, VarKind, number};
use crate::process::liveness::Keep;
use crate::runtime;

fn optional(index: Option<usize>) -> TokenStream {
    index.map(number).map_or_else(|| code!(::core::option::Option::None), |it| code!(::core::option::Option::Some(#it)))
}

impl Emitter<'_> {
    fn indices(&self, vars: &[VarId]) -> Vec<Literal> {
        vars.iter().filter(|&&var| self.is_kept(var)).map(|&var| self.index(var)).collect()
    }

    /// What tells a variable from others of its name: how it and those that it hides were bound.
    fn origin(&self, id: VarId) -> String {
        let var = &self.program.vars[id];
        if var.kind == VarKind::Local && var.hides.is_none() {
            return if var.facts.is_matched { "a pattern" } else { "" }.to_owned();
        }
        let chain = std::iter::successors(Some(var), |var| Some(&self.program.vars[var.hides?]));
        chain.map(|var| &*var.origin).collect::<Vec<_>>().join(", hiding ")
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
            let (origin, item) = (self.origin(id), self.indices(&var.item));
            code!(#rt::VarDef { name: #name, depth: #depth, is_argument: #is_argument, origin: #origin, item: &[#(#item),*] },)
        });
        rows.collect()
    }

    pub fn action_table(&self) -> TokenStream {
        self.program.actions.iter().map(|(sites, text)| code!((#sites, #text),)).collect()
    }

    pub fn site_table(&self) -> TokenStream {
        let rt = runtime();
        let rows = self.program.sites.iter().map(|site| {
            let ir::Site { label, depth, source, context, may_undo, .. } = site;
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
                    code!(CancelOn { body: #body, trigger: #trigger, may_undo: #may_undo })
                }
                SiteKind::Parallel { branches } => {
                    let branches = numbers(branches);
                    code!(Parallel { branches: &[#(#branches),*] })
                }
                SiteKind::Meanwhile { branches } => {
                    let branches = numbers(branches);
                    code!(Meanwhile { branches: &[#(#branches),*] })
                }
                SiteKind::Each { body, item } => {
                    let (body, item) = (number(*body), self.indices(item));
                    code!(Each { body: #body, item: &[#(#item),*] })
                }
            };
            let (within, race) = (optional(site.within), optional(site.race));
            let arming = site.arming.filter(|segment| self.plan.armings.contains(segment));
            let needs =
                self.indices(arming.map_or(&[], |segment| self.plan.live(self.program.segments[segment].entry)));
            let arming = optional(arming);
            let (segment, live, results) =
                (number(site.resume), self.indices(self.plan.live(site.node)), self.indices(&site.results));
            let conditions = context.conditions.join("; ");
            let (choices, arms) =
                (context.arms.iter().map(|it| number(it.0)), context.arms.iter().map(|it| number(it.1)));
            code! {
                #rt::SiteDef {
                    kind: #rt::SiteKind::#kind,
                    label: #label,
                    segment: #segment,
                    depth: #depth,
                    within: #within,
                    live: &[#(#live),*],
                    conditions: #conditions,
                    arms: &[#((#choices, #arms)),*],
                    source: #source,
                    race: #race,
                    arming: #arming,
                    needs: &[#(#needs),*],
                    results: &[#(#results),*],
                },
            }
        });
        rows.collect()
    }
}
