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

mod tables;

use std::collections::HashSet;

use proc_macro2::{Group, Span, TokenStream, TokenTree};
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
        let armings: HashSet<_> = program.sites.iter().filter_map(|site| site.arming).collect();
        let segments = program.segments.iter().enumerate().filter(|(id, _)| !armings.contains(id));
        for &var in segments.flat_map(|(_, segment)| &segment.mentions) {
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

    /// A variable in two segments needs one type in both, even if its value never gets from one to the other.
    fn is_pinned(&self, var: VarId) -> bool {
        self.is_kept(var) || self.plan.held.contains(&var) || self.segment_counts[var] > 1
    }

    pub fn body(&self, function: &Function, items: &TokenStream, unawaited: &[Span], checked: &Block) -> TokenStream {
        let (rt, attrs, output, allow) = (runtime(), &function.attrs, function.output(), allow_everything());
        let vars = 0..self.program.vars.len();
        let has_witness = |&var: &VarId| match self.program.vars[var].kind {
            VarKind::Argument | VarKind::Local => self.is_pinned(var),
            VarKind::Temporary => self.program.vars[var].facts.has_witness,
            VarKind::Cursor | VarKind::Position | VarKind::Items => false,
        };
        let witnesses = vars.clone().filter(has_witness).map(ir::witness);
        let slots = vars.map(|var| self.slot(function, var));
        let unawaited = unawaited.iter().enumerate().map(|(index, &span)| {
            let (rt, ident) = (runtime_at(span), ir::unawaited(index));
            (code_at!(span=> let #ident = #rt::Site::awaited(0);), code!(#ident.unawaited_target()))
        });
        let (sites, targets): (Vec<_>, Vec<_>) =
            (0..self.program.sites.len()).filter_map(|site| self.site(site)).chain(unawaited).unzip();
        let typed =
            self.table.iter().filter(|&&var| self.program.vars[var].kind != VarKind::Items).map(|&var| ir::slot(var));
        let params = &function.sig.inputs;
        let contexts = function.params.iter().filter(|param| param.is_injected).map(|param| &param.pat.ident);
        let checked = self.fill(checked.to_token_stream());
        let segments = (0..self.program.segments.len()).filter_map(|segment| self.segment(segment, &output));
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
                        use #rt::{Discard as _, Dispatch as _, GuardCheck as _};
                        #(#slots)*
                        #(let #contexts = __frame.context();)*
                        let __watchdog = __frame.watchdog();
                        let mut __next = __frame.segment();
                        if __next.is_none() {
                            __frame.reveal(&[#(#targets),*], &[#(#typed.data()),*]);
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
        let guard = self.plan.held.contains(&id).then(|| code_at!(var.span=> (&&&&&&#witness).guard().check();));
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

    fn segment(&self, id: SegmentId, output: &syn::Type) -> Option<TokenStream> {
        let segment = &self.program.segments[id];
        (self.program.flow.is_reachable(segment.entry) || self.plan.armings.contains(&id)).then_some(())?;
        let live = self.plan.live(segment.entry);
        let mut code = self.fill(ir::hole(segment.code).into_token_stream());
        let mut loads = Vec::new();
        let mut shared = self.shared(id);
        let is_loaded = |var: &VarId| live.contains(var) || self.is_shared(id, *var);
        // A future cannot capture a variable that has no value yet, so those are declared inside it.
        let mut is_outside_future = false;
        // From the inside out, so that each name and macro means what it meant in the source.
        for entry in segment.scope.iter() {
            match entry {
                Entry::Var(var) if segment.mentions.contains(var) && (is_loaded(var) || !is_outside_future) => {
                    loads.push(self.load(id, *var, is_loaded(var)));
                }
                Entry::Branch(_) if !shared.is_empty() => {
                    let outer = segment.scope.iter().skip_while(|it| !std::ptr::eq(*it, entry));
                    let unset = outer.filter_map(|it| if let Entry::Var(var) = it { Some(var) } else { None });
                    loads.extend(
                        unset
                            .filter(|var| segment.mentions.contains(var) && !is_loaded(var))
                            .map(|&var| self.load(id, var, false)),
                    );
                    let loads = loads.drain(..).rev();
                    code = self.saving(&std::mem::take(&mut shared), &code!(#(#loads)* #code), output);
                    is_outside_future = true;
                }
                Entry::Var(_) | Entry::Branch(_) => {}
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

    fn is_shared(&self, segment: SegmentId, var: VarId) -> bool {
        let is_shared_by =
            |entry: &Entry| matches!(entry, Entry::Branch(branch) if self.plan.shared.contains(&(branch.fork, var)));
        !self.plan.shared.is_empty() && self.program.segments[segment].scope.iter().any(is_shared_by)
    }

    fn shared(&self, segment: SegmentId) -> Vec<VarId> {
        self.program.segments[segment].mentions.iter().copied().filter(|&var| self.is_shared(segment, var)).collect()
    }

    /// Stores variables that were loaded outside `code`, however it ends. A `return` only ends this future.
    fn saving(&self, shared: &[VarId], code: &TokenStream, output: &syn::Type) -> TokenStream {
        let rt = runtime();
        let puts = shared.iter().rev().map(|&var| {
            let (slot, place) = (ir::slot(var), self.place(var));
            code_at!(self.program.vars[var].span=> #slot.put(__frame, #place, true);)
        });
        code! {
            let __returned = #rt::poll_once(async {
                if false {
                    return #rt::diverge::<#output>();
                }
                '__segment: { #code }
                ::core::future::pending().await
            });
            #(#puts)*
            if let ::core::option::Option::Some(__returned) = __returned {
                return __returned;
            }
        }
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
        let vars = mentions.iter().filter(move |&&var| {
            live.binary_search(&var).is_ok()
                && !self.plan.copies.contains(&(segment, var))
                && !self.is_shared(segment, var)
        });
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
            Hole::Address { var, node, is_after } => {
                let (ir::Var { ident, name, .. }, address) = (&self.program.vars[*var], quote::format_ident!("__address{var}", span = Span::mixed_site()));
                match (self.is_kept(*var) && self.plan.live(*node).contains(var), is_after) {
                    (false, _) => code!(),
                    (true, false) => code!(let #address = &raw const #ident;),
                    (true, true) => code!(#rt::check_same_variable(#address, &raw const #ident, #name);),
                }
            }
            Hole::Index(var) => self.index(*var).into_token_stream(),
            Hole::Discard { var } => {
                let ir::Var { ident, facts, .. } = &self.program.vars[*var];
                if facts.is_used { code!() } else { super::lower::refuse_if_unawaited(ident) }
            }
        }
    }

    fn goto(&self, from: SegmentId, to: SegmentId) -> TokenStream {
        let mut vars: Vec<_> = self.handed_on(from, self.program.segments[to].entry).rev().collect();
        // A reference has to be copied before what it points to moves, and that cannot have changed since.
        vars.sort_by_key(|(var, _)| std::cmp::Reverse(self.program.segments[from].writes.get(var)));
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
        // The checked copy runs branches one after another, so a shared variable could look as if it were
        // never read. For any other, code that cannot be reached gives the type and counts as no use.
        let is_read = var.facts.is_mut && !var.facts.is_declared_first && !var.accesses.is_empty();
        Some(if is_read {
            code!(#allow #witness.pin(&#ident);)
        } else {
            code!(#allow if false { loop {} #witness.pin(&#ident); };)
        })
    }
}
