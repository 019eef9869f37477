//! Prints the lowered process.
//!
//! ```text
//! async fn __body(__frame: &mut Frame) -> Outcome {
//!     let __type1 = Witness::new();                   // one for each kept variable
//!     let __site0 = Site::awaited(0);                 // one for each wait
//!     let _ = |case: Dispute| -> Outcome { .. };      // the whole body, checked but never called
//!     let __slot1 = (&&&&__type1).kind().saved(1);    // now that the types are known
//!     while let Some(__segment) = __next.take() {
//!         match __segment { 0 => { .. } 1 => { .. } }
//!     }
//!     pending().await
//! }
//! ```
//!
//! The closure gives rustc the body in source order, for inference, borrow errors and lints. The segments
//! are what runs; every lint is off in them.

use std::collections::HashMap;

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::Block;

use super::flow::NodeId;
use super::ir::{self, Entry, Hole, Program, SegmentId, SiteKind, VarId, VarKind, number};
use super::liveness::{Keep, Plan};
use crate::signature::{Function, Param};
use crate::{runtime, runtime_at};

pub struct Emitter<'a> {
    program: &'a Program,
    plan: &'a Plan,
    /// The kept variables. Their order here gives their numbers at run time.
    table: Vec<VarId>,
    /// How many segments mention each variable.
    segment_counts: Vec<usize>,
}

fn allow_everything() -> TokenStream {
    code! {
        #[allow(
            warnings, unused, deprecated, nonstandard_style, irrefutable_let_patterns, unfulfilled_lint_expectations,
            clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction
        )]
    }
}

impl<'a> Emitter<'a> {
    pub fn new(program: &'a Program, plan: &'a Plan) -> Self {
        let mut segment_counts = vec![0; program.vars.len()];
        for &var in program.segments.iter().flat_map(|segment| &segment.mentions) {
            segment_counts[var] += 1;
        }
        Self {
            program,
            plan,
            segment_counts,
            table: (0..program.vars.len()).filter(|&var| plan.keep[var] != Keep::No).collect(),
        }
    }

    fn index(&self, var: VarId) -> proc_macro2::Literal {
        number(self.table.partition_point(|&other| other < var))
    }

    fn is_kept(&self, var: VarId) -> bool {
        self.plan.keep[var] != Keep::No
    }

    fn is_held_guard(&self, var: VarId) -> bool {
        let facts = &self.program.vars[var].facts;
        facts.looks_like_guard && facts.is_in_scope_at_wait && self.plan.keep[var] != Keep::Saved
    }

    /// A variable in two segments needs one type in both, even if its value never gets from one to the other.
    fn is_pinned(&self, var: VarId) -> bool {
        self.is_kept(var) || self.is_held_guard(var) || self.segment_counts[var] > 1
    }

    pub fn body(&self, function: &Function, items: &TokenStream, checked: &Block) -> TokenStream {
        let (rt, attrs, output, allow) = (runtime(), &function.attrs, function.output(), allow_everything());
        let vars = 0..self.program.vars.len();
        let has_witness = |&var: &VarId| match self.program.vars[var].kind {
            VarKind::Argument | VarKind::Local => self.is_pinned(var),
            VarKind::Temporary => self.program.vars[var].facts.has_witness,
            VarKind::Cursor | VarKind::Position | VarKind::Items => false,
        };
        let witnesses = vars.clone().filter(has_witness).map(ir::witness);
        let slots = vars.map(|var| self.slot(function, var));
        let (sites, targets): (Vec<_>, Vec<_>) =
            (0..self.program.sites.len()).filter_map(|site| self.site(site)).unzip();
        let params = &function.sig.inputs;
        let contexts = function.params.iter().filter(|param| param.is_injected).map(|param| &param.pat.ident);
        let checked = self.fill(checked.to_token_stream());
        let segments = (0..self.program.segments.len()).filter_map(|segment| self.segment(segment));
        code! {
            #(#attrs)*
            #[allow(clippy::large_stack_frames, clippy::future_not_send, clippy::too_many_lines)]
            async fn __body(__frame: &mut #rt::Frame<'_>) -> #output {
                #items
                {
                    #(let #witnesses = #rt::Witness::new();)*
                    #(#sites)*
                    let _ = |#params| -> #output #checked;
                    #allow
                    {
                        use #rt::{Discard as _, Dispatch as _};
                        #(#slots)*
                        #(let #contexts = __frame.context();)*
                        let __watchdog = __frame.watchdog();
                        let mut __next = __frame.segment();
                        if __next.is_none() {
                            __frame.reveal(&[#(#targets),*]);
                        }
                        while let ::core::option::Option::Some(__segment) = __next.take() {
                            __watchdog();
                            // A label, so that a `break` hidden in a macro cannot reach this loop.
                            '__segment: {
                                match __segment {
                                    #(#segments)*
                                    _ => #rt::diverge(),
                                }
                            }
                        }
                    }
                }
                ::core::future::pending().await
            }
        }
    }

    fn slot(&self, function: &Function, id: VarId) -> TokenStream {
        let var = &self.program.vars[id];
        let (rt, slot, witness, index) = (runtime_at(var.span), ir::slot(id), ir::witness(id), self.index(id));
        let witness = proc_macro2::Ident::new(&witness.to_string(), crate::at(var.span));
        let guard = self.is_held_guard(id).then(|| code_at!(var.span=> #witness.no_guard();));
        let slot = match (var.kind, self.plan.keep[id]) {
            (VarKind::Items, _) | (_, Keep::No) => code!(),
            (VarKind::Cursor, _) => code!(let #slot = #rt::Slot::<#rt::Owned<#rt::Cursor<_>>, _>::saved(#index);),
            (VarKind::Position, _) => code!(let #slot = #rt::Slot::<#rt::Owned<#rt::Position>, _>::saved(#index);),
            (VarKind::Argument, _) => {
                let param = function.arguments().find(|param| param.name() == var.name);
                let (marker, codec) = (function.marker(), param.map(Param::codec));
                code!(let #slot = (&&&&#witness).kind().argument(#index, &#marker::#codec);)
            }
            (_, Keep::Passing) => code_at!(var.span=> let #slot = (&&&&#witness).kind().passing(#index);),
            (_, Keep::Saved) => code_at!(var.span=> let #slot = (&&&&#witness).kind().saved(#index);),
        };
        code!(#guard #slot)
    }

    /// The typed end of a wait, and the expression that reveals what it waits for.
    fn site(&self, id: usize) -> Option<(TokenStream, TokenStream)> {
        let site = &self.program.sites[id];
        let (rt, ident, index) = (runtime_at(site.span), ir::site(id), number(id));
        let make = match site.kind {
            SiteKind::Await => code_at!(site.span=> awaited),
            SiteKind::RaceArm => code_at!(site.span=> raced),
            SiteKind::Trigger => code_at!(site.span=> trigger),
            _ => return None,
        };
        Some((code_at!(site.span=> let #ident = #rt::Site::#make(#index);), code!(#ident.target())))
    }

    fn segment(&self, id: SegmentId) -> Option<TokenStream> {
        let segment = &self.program.segments[id];
        self.program.flow.is_reachable(segment.entry).then_some(())?;
        let live = self.plan.live(segment.entry);
        let mut code = self.fill(ir::hole(segment.code).into_token_stream());
        let mut loads = Vec::new();
        // From the inside out, so that each name and macro means what it meant in the source.
        for entry in segment.scope.iter() {
            match entry {
                Entry::Var(var) if segment.mentions.contains(var) => {
                    loads.push(self.load(id, *var, live.contains(var)));
                }
                Entry::Var(_) => {}
                Entry::Macro { definition, .. } => loads.push(definition.clone()),
                Entry::Items(items) => {
                    let loads = loads.drain(..).rev();
                    code = code!({ #items #(#loads)* #code });
                }
            }
        }
        let is_temporary = |var: &&VarId| !matches!(self.program.vars[**var].kind, VarKind::Argument | VarKind::Local);
        let temporaries = live.iter().filter(is_temporary).filter(|var| segment.mentions.contains(var));
        loads.extend(temporaries.map(|&var| self.load(id, var, true)));
        let (index, loads) = (number(id), loads.iter().rev());
        Some(code!(#index => { #(#loads)* #code }))
    }

    fn load(&self, segment: SegmentId, var: VarId, is_live: bool) -> TokenStream {
        let (rt, ident, slot, holder) = (runtime(), &self.program.vars[var].ident, ir::slot(var), ir::holder(var));
        let accessor = self.accessor(var);
        if !is_live {
            let witness = ir::witness(var);
            return code!(let mut #ident; if false { #ident = #witness.any(); } #accessor);
        }
        let method = if self.plan.copies.contains(&(segment, var)) { code!(copy) } else { code!(take) };
        code!(let mut #holder = #rt::Holder::new(); let mut #ident = #slot.#method(__frame, &mut #holder); #accessor)
    }

    /// A macro reaches a variable even where another one hides its name, so nothing has to be renamed.
    fn accessor(&self, id: VarId) -> Option<TokenStream> {
        let (var, accessor) = (&self.program.vars[id], ir::accessor(id));
        let ident = &var.ident;
        (var.facts.is_shadowed && self.is_kept(id)).then(|| code!(macro_rules! #accessor { () => { #ident } }))
    }

    fn place(&self, id: VarId) -> TokenStream {
        let (var, accessor) = (&self.program.vars[id], ir::accessor(id));
        if var.facts.is_shadowed { code!(#accessor!()) } else { var.ident.to_token_stream() }
    }

    /// The variables that `segment` holds and `node` needs, each with whether it may have changed.
    fn handed_on(&self, segment: SegmentId, node: NodeId) -> impl DoubleEndedIterator<Item = (VarId, bool)> {
        let ir::Segment { mentions, defines, .. } = &self.program.segments[segment];
        let live = self.plan.live(node);
        let vars = mentions
            .iter()
            .filter(move |&&var| live.binary_search(&var).is_ok() && !self.plan.copies.contains(&(segment, var)));
        vars.map(|&var| (var, self.program.vars[var].facts.is_mut || defines.contains(&var)))
    }

    fn fill(&self, tokens: TokenStream) -> TokenStream {
        let mut filled = TokenStream::new();
        for token in tokens {
            match token {
                TokenTree::Group(group) => {
                    let mut inner = Group::new(group.delimiter(), self.fill(group.stream()));
                    inner.set_span(group.span());
                    filled.extend([TokenTree::Group(inner)]);
                }
                TokenTree::Ident(ident) => {
                    match ident.to_string().strip_prefix(ir::HOLE_PREFIX).and_then(|hole| hole.parse::<usize>().ok()) {
                        Some(hole) => filled.extend(self.hole(&self.program.holes[hole])),
                        None => filled.extend([TokenTree::Ident(ident)]),
                    }
                }
                token => filled.extend([token]),
            }
        }
        filled
    }

    fn hole(&self, hole: &Hole) -> TokenStream {
        let rt = runtime();
        let used = |vars: &'_ [VarId]| vars.iter().copied().filter(|&var| self.is_kept(var)).collect::<Vec<_>>();
        match hole {
            Hole::Code(code) => self.fill(code.clone()),
            Hole::Goto { from, to } => self.goto(*from, *to),
            Hole::Stop { from, node } => {
                let saves = self.handed_on(*from, *node).map(|(var, changed)| {
                    let (slot, place) = (ir::slot(var), self.place(var));
                    code_at!(self.program.vars[var].span=> #slot.save(__frame, &#place, #changed);)
                });
                code!(#(#saves)* break '__segment;)
            }
            Hole::Declared(vars) => vars.iter().flat_map(|&var| [self.pin(var), self.accessor(var)]).flatten().collect(),
            Hole::Defined { segment, vars } => {
                let whole = vars.iter().filter(|&&var| self.plan.copies.contains(&(*segment, var)));
                let saves = whole.map(|&var| (ir::slot(var), &self.program.vars[var].ident));
                saves.map(|(slot, ident)| code!(#slot.save(__frame, &#ident, true);)).collect()
            }
            Hole::Pin(vars) => vars.iter().filter_map(|&var| self.pin(var)).collect(),
            Hole::AddItem(vars) => (used(vars).into_iter().map(|var| (ir::slot(var), &self.program.vars[var].ident)))
                .map(|(slot, ident)| code!(__items.add(__frame, #slot, &#ident);))
                .collect(),
            Hole::ReceiveItem(vars) => (used(vars).into_iter().enumerate())
                .map(|(index, var)| {
                    let (ident, slot, holder) = (&self.program.vars[var].ident, ir::slot(var), ir::holder(var));
                    code!(let mut #holder = #rt::Holder::new(); let mut #ident = #slot.receive(__frame, #index, &mut #holder);)
                })
                .collect(),
            Hole::ItemWidth(vars) => number(used(vars).len()).into_token_stream(),
            Hole::Index(var) => self.index(*var).into_token_stream(),
            Hole::Discard { var } => {
                let ir::Var { ident, facts, .. } = &self.program.vars[*var];
                if facts.is_used { code!() } else { super::lower::refuse_if_unawaited(ident) }
            }
        }
    }

    fn goto(&self, from: SegmentId, to: SegmentId) -> TokenStream {
        let mut vars: Vec<_> = self.handed_on(from, self.program.segments[to].entry).rev().collect();
        // A reference has to be copied before what it points to moves. It is nearly always the younger one.
        vars.sort_by_key(|&(var, _)| {
            let var = &self.program.vars[var];
            (var.kind != VarKind::Temporary, !var.facts.is_assigned)
        });
        let puts = vars.into_iter().map(|(var, changed)| {
            let (slot, place) = (ir::slot(var), self.place(var));
            code_at!(self.program.vars[var].span=> #slot.put(__frame, #place, #changed);)
        });
        let to = number(to);
        code!(#(#puts)* __next = ::core::option::Option::Some(#to); break '__segment;)
    }

    fn pin(&self, id: VarId) -> Option<TokenStream> {
        self.is_pinned(id).then_some(())?;
        let (var, witness, allow) = (&self.program.vars[id], ir::witness(id), allow_everything());
        let ident = &var.ident;
        Some(if var.facts.is_declared_first {
            code!(#allow if false { #ident = #witness.any(); loop {} };)
        } else {
            code!(#allow #witness.pin(&#ident);)
        })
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
            let origin = if is_plain { "" } else { &var.origin };
            code!(#rt::VarDef { name: #name, depth: #depth, is_argument: #is_argument, origin: #origin },)
        });
        rows.collect()
    }

    pub fn site_table(&self) -> TokenStream {
        let rt = runtime();
        let rows = self.program.sites.iter().map(|site| {
            let ir::Site { label, depth, context, .. } = site;
            let kind = match site.kind {
                SiteKind::Await | SiteKind::RaceArm | SiteKind::Trigger => code!(Wait),
                SiteKind::Exit => code!(Exit),
                SiteKind::Shield { body } => {
                    let body = number(body);
                    code!(Shield { body: #body })
                }
                SiteKind::CancelOn { body, trigger } => {
                    let (body, trigger) = (number(body), number(trigger));
                    code!(CancelOn { body: #body, trigger: #trigger })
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
                    context: #context,
                },
            }
        });
        rows.collect()
    }
}
