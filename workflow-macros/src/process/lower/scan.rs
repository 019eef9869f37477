//! Walks code that has no wait in it, to add it to the flow graph.
//!
//! It changes only three things: a `break` or `continue` that leaves the segment, an assignment that
//! initialises a variable, and each loop, which checks whether it has been told to stop.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Expr, Item, Label, Local, Macro, Pat, Stmt, Token};

use super::names::bindings;
use super::{Lowerer, verbatim};
use crate::process::flow::{NodeId, Op};
use crate::process::ir::{Entry, Hole, VarId};
use crate::process::syntax::is_formatting;
use crate::process::tokens::{bare_name, captures, flattened, is_punct, last_name, name, source};

/// What happens to the value of a place.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// It is only borrowed or written to.
    InPlace,
    /// It may be moved, whole.
    Value,
    /// Parts of it may be moved.
    Parts,
}

pub fn is_comparison(op: BinOp) -> bool {
    matches!(op, BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_))
}

pub fn is_compound_assignment(op: BinOp) -> bool {
    !is_comparison(op) && source(&op).ends_with('=')
}

/// An arm's pattern and guard.
pub fn split_guard(pat: &mut Pat) -> (&mut Pat, Option<&mut Expr>) {
    match pat {
        Pat::Guard(guarded) => (&mut guarded.pat, Some(&mut guarded.guard)),
        pat => (pat, None),
    }
}

impl Lowerer {
    pub(super) fn scanned(&mut self, mut expr: Expr) -> Expr {
        self.visit_expr_mut(&mut expr);
        expr
    }

    /// Scans a value that patterns are matched against.
    pub(super) fn scan_scrutinee(&mut self, expr: &mut Expr) {
        self.access(expr, Access::Parts);
    }

    fn access(&mut self, expr: &mut Expr, access: Access) {
        let inner = if access == Access::InPlace { Access::InPlace } else { Access::Parts };
        match expr {
            Expr::Paren(paren) => self.access(&mut paren.expr, access),
            Expr::Field(field) => self.access(&mut field.base, inner),
            Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => self.access(expr, access),
            Expr::Index(index) => {
                self.access(&mut index.expr, Access::InPlace);
                self.visit_expr_mut(&mut index.index);
            }
            Expr::Path(_) => match bare_name(expr).and_then(|ident| self.resolve(ident)) {
                Some(var) if access == Access::Parts => self.use_part(var),
                Some(var) => self.use_var(var),
                None => {}
            },
            _ => self.visit_expr_mut(expr),
        }
    }

    /// Leaves the tip where the condition holds, with its bindings in scope. Returns where it does not.
    pub(super) fn scan_condition(&mut self, condition: &mut Expr, bound: &mut Vec<VarId>) -> NodeId {
        match condition {
            Expr::Binary(chain) if matches!(chain.op, BinOp::And(_)) => {
                let failures =
                    [self.scan_condition(&mut chain.left, bound), self.scan_condition(&mut chain.right, bound)];
                self.program.flow.merge(failures)
            }
            Expr::Let(test) => {
                let origin = source(test);
                self.scan_scrutinee(&mut test.expr);
                let failure = self.tip.node;
                bound.extend(self.bind(&test.pat, &origin));
                failure
            }
            _ => {
                self.visit_expr_mut(condition);
                self.tip.node
            }
        }
    }

    /// Scans a `let`, and returns where its pattern is matched and its variables. `origin` is its source.
    pub(super) fn scan_local(&mut self, local: &mut Local, origin: &str) -> (NodeId, Vec<VarId>) {
        let untyped = if let Pat::Type(typed) = &local.pat { &*typed.pat } else { &local.pat };
        // Nothing else that is a bare name can stand here.
        let whole = match untyped {
            Pat::Ident(whole)
                if whole.subpat.is_none() && local.init.as_ref().is_none_or(|it| it.diverge.is_none()) =>
            {
                Some(whole)
            }
            _ => None,
        };
        if let Some(init) = &mut local.init {
            self.access(&mut init.expr, if whole.is_some() { Access::Value } else { Access::Parts });
            if let Some((_, otherwise)) = &mut init.diverge {
                let matched = self.tip.node;
                self.visit_expr_mut(otherwise);
                self.tip.node = matched;
            }
        }
        let matched = self.tip.node;
        let vars = self.bind_names(whole.map_or_else(|| bindings(untyped), |whole| vec![whole]), origin);
        for &var in &vars {
            let facts = &mut self.program.vars[var].facts;
            facts.is_declared_first = local.init.is_none();
            facts.looks_like_guard |=
                whole.is_some() && local.init.as_ref().is_some_and(|init| takes_a_lock(&init.expr));
        }
        (matched, vars)
    }

    /// Brings a `macro_rules!` into scope.
    pub(super) fn scan_item(&mut self, item: &Item) {
        if let Item::Macro(syn::ItemMacro { ident: Some(ident), mac, .. }) = item {
            let vars = self.vars_among(&mac.tokens);
            self.scope.push(Entry::Macro { name: name(ident), definition: item.to_token_stream(), vars });
        }
    }

    fn scan_assignment(&mut self, target: &mut Expr, assigned: &mut Vec<VarId>) {
        match target {
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. })
            | Expr::Call(syn::ExprCall { args: elems, .. }) => {
                elems.iter_mut().for_each(|it| self.scan_assignment(it, assigned));
            }
            Expr::Struct(fields) => {
                fields.fields.iter_mut().for_each(|it| self.scan_assignment(&mut it.expr, assigned));
            }
            _ => match bare_name(target).and_then(|ident| self.resolve(ident)) {
                Some(var) if !self.is_in_closure => {
                    self.define(var);
                    self.program.vars[var].facts.is_assigned = true;
                    assigned.push(var);
                }
                _ => self.access(target, Access::InPlace),
            },
        }
    }

    fn scan_if(&mut self, branch: &mut syn::ExprIf) {
        let scope = self.scope.clone();
        let failure = self.scan_condition(&mut branch.cond, &mut Vec::new());
        self.visit_block_mut(&mut branch.then_branch);
        let then_end = std::mem::replace(&mut self.tip.node, failure);
        self.scope = scope;
        branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
        self.tip.node = self.program.flow.merge([then_end, self.tip.node]);
    }

    fn scan_match(&mut self, choice: &mut syn::ExprMatch) {
        self.scan_scrutinee(&mut choice.expr);
        let (scope, mut ends) = (self.scope.clone(), Vec::new());
        for arm in &mut choice.arms {
            let (next_arm, _) = self.scan_arm_head(&mut arm.pat);
            self.visit_expr_mut(&mut arm.body);
            ends.push(std::mem::replace(&mut self.tip.node, next_arm));
            self.scope = scope.clone();
        }
        self.tip.node = self.program.flow.merge(ends);
    }

    /// Returns where the next arm is tried, and the variables that this one binds.
    pub(super) fn scan_arm_head(&mut self, pat: &mut Pat) -> (NodeId, Vec<VarId>) {
        let mismatch = self.tip.node;
        let (pat, guard) = split_guard(pat);
        let mut vars = self.bind(pat, &source(pat));
        let refusal = guard.map(|guard| self.scan_condition(guard, &mut vars));
        (self.program.flow.merge([mismatch].into_iter().chain(refusal)), vars)
    }

    /// `head` scans what comes before the body, and returns where the loop ends by itself.
    fn scan_loop(&mut self, label: Option<&Label>, body: &mut Block, head: impl FnOnce(&mut Self) -> Option<NodeId>) {
        let (scope, again) = (self.scope.clone(), self.step(Op::Pass));
        let exit = self.push_native_target(label, Some(again));
        if let Some(done) = head(self) {
            self.program.flow.edge(done, exit);
        }
        self.visit_block_mut(body);
        self.program.flow.edge(self.tip.node, again);
        self.targets.pop();
        (self.tip.node, self.scope) = (exit, scope);
        // A closure may have to be `'static`.
        if !self.is_in_closure {
            body.stmts.insert(0, Stmt::Expr(verbatim(code!(__watchdog();)), None));
        }
    }

    /// Scans code that may or may not run.
    fn maybe(&mut self, scan: impl FnOnce(&mut Self)) {
        let skipped = self.tip.node;
        scan(self);
        self.tip.node = self.program.flow.merge([skipped, self.tip.node]);
    }

    fn scan_closure(&mut self, scan: impl FnOnce(&mut Self)) {
        let outer =
            (self.scope.clone(), std::mem::take(&mut self.targets), std::mem::replace(&mut self.is_in_closure, true));
        self.maybe(scan);
        (self.scope, self.targets, self.is_in_closure) = outer;
    }

    /// The variables that unparsed tokens may name.
    fn vars_among(&self, tokens: &TokenStream) -> Vec<VarId> {
        let (tokens, mut vars) = (flattened(tokens), Vec::new());
        for (index, token) in tokens.iter().enumerate() {
            let before = |distance| tokens.get(index.wrapping_sub(distance));
            let is_member = is_punct(before(1), '.') && !is_punct(before(2), '.');
            match token {
                TokenTree::Ident(ident)
                    if is_punct(tokens.get(index + 1), '!') && self.macro_vars(&name(ident)).is_some() =>
                {
                    vars.extend(self.macro_vars(&name(ident)).into_iter().flatten());
                }
                TokenTree::Ident(ident) if !is_member && !is_punct(before(1), '$') => {
                    // `name = value` is a label, as in a log line, unless the variable can be assigned.
                    let is_label = matches!(tokens.get(index + 1), Some(TokenTree::Punct(it))
                        if it.as_char() == '=' && !is_punct(tokens.get(index + 2), '=') && !is_punct(tokens.get(index + 2), '>'));
                    let can_be_assigned = |&var: &VarId| self.program.vars[var].facts.is_mut;
                    vars.extend(self.resolve(ident).filter(|var| !is_label || can_be_assigned(var)));
                }
                TokenTree::Literal(literal) => vars.extend(captures(literal).iter().filter_map(|it| self.resolve(it))),
                _ => {}
            }
        }
        vars
    }

    fn macro_vars(&self, wanted: &str) -> Option<&[VarId]> {
        self.scope.iter().find_map(|entry| match entry {
            Entry::Macro { name, vars, .. } if name == wanted => Some(&vars[..]),
            _ => None,
        })
    }

    fn scan_macro_arguments(&mut self, macro_name: &str, arguments: &mut Punctuated<Expr, Token![,]>) {
        let is_formatting = is_formatting(macro_name);
        let labels: Vec<_> = (arguments.iter())
            .filter_map(
                |argument| if let Expr::Assign(named) = argument { bare_name(&named.left).cloned() } else { None },
            )
            .collect();
        for argument in arguments {
            match argument {
                Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) if macro_name != "vec" => {
                    let captured = captures(&text.token()).into_iter().filter(|it| !labels.contains(it));
                    for var in captured.filter_map(|it| self.resolve(&it)).collect::<Vec<_>>() {
                        self.use_var(var);
                    }
                }
                Expr::Assign(named) if is_formatting => self.access(&mut named.right, Access::InPlace),
                _ if is_formatting => self.access(argument, Access::InPlace),
                // An unknown macro may evaluate it any number of times, or match on it.
                _ => self.maybe(|this| this.access(argument, Access::Parts)),
            }
        }
    }
}

/// Whether this is a call such as `mutex.lock().unwrap()`.
fn takes_a_lock(init: &Expr) -> bool {
    match init {
        Expr::Try(attempt) => takes_a_lock(&attempt.expr),
        Expr::MethodCall(call) => match &*call.method.to_string() {
            "unwrap" | "expect" => takes_a_lock(&call.receiver),
            "lock" | "try_lock" | "read" | "write" | "borrow_mut" | "enter" | "entered" => call.args.is_empty(),
            _ => false,
        },
        _ => false,
    }
}

impl VisitMut for Lowerer {
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_path_mut(&mut self, _: &mut syn::Path) {}

    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}

    fn visit_block_mut(&mut self, block: &mut Block) {
        let scope = self.scope.clone();
        for stmt in &mut block.stmts {
            self.scan_statement(stmt);
        }
        self.scope = scope;
    }

    fn visit_macro_mut(&mut self, mac: &mut Macro) {
        let macro_name = last_name(&mac.path);
        let arguments = mac.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        match arguments {
            _ if matches!(&*macro_name, "stringify" | "cfg" | "concat") => {}
            // The second argument of `matches!` is a pattern, though it may parse as an expression.
            _ if macro_name == "matches" => {
                let parts = mac.parse_body_with(|input: syn::parse::ParseStream| {
                    let (value, _, rest) =
                        (input.parse::<Expr>()?, input.parse::<Token![,]>()?, input.parse::<TokenStream>()?);
                    Ok(code!(match #value { #rest => () }))
                });
                if let Ok(mut choice) = parts.and_then(syn::parse2::<Expr>) {
                    self.scan_closure(|this| this.visit_expr_mut(&mut choice));
                } else {
                    self.vars_among(&mac.tokens).into_iter().for_each(|var| self.use_part(var));
                }
            }
            Ok(mut arguments) => {
                let rewrites = self.rewrites;
                self.scan_macro_arguments(&macro_name, &mut arguments);
                if self.rewrites != rewrites {
                    mac.tokens = arguments.into_token_stream();
                }
            }
            Err(_) => self.vars_among(&mac.tokens).into_iter().for_each(|var| self.use_part(var)),
        }
        for var in self.macro_vars(&macro_name).map(<[_]>::to_vec).unwrap_or_default() {
            self.use_part(var);
        }
        if matches!(&*macro_name, "panic" | "unreachable" | "todo" | "unimplemented" | "bail") {
            self.diverge();
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => self.access(expr, Access::Value),
            Expr::Reference(syn::ExprReference { expr, .. }) | Expr::RawAddr(syn::ExprRawAddr { expr, .. }) => {
                self.access(expr, Access::InPlace);
            }
            Expr::Assign(assign) => {
                let mut vars = Vec::new();
                self.visit_expr_mut(&mut assign.right);
                self.scan_assignment(&mut assign.left, &mut vars);
                vars.retain(|&var| !self.program.vars[var].facts.is_mut);
                if !vars.is_empty() {
                    let defined = self.hole(Hole::Defined { segment: self.tip.segment, vars });
                    *expr = verbatim(code!({ #expr; #defined }));
                    self.rewrites += 1;
                }
            }
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) => match *op {
                BinOp::And(_) | BinOp::Or(_) => {
                    self.visit_expr_mut(left);
                    self.maybe(|this| this.visit_expr_mut(right));
                }
                op if is_comparison(op) => [left, right].into_iter().for_each(|it| self.access(it, Access::InPlace)),
                op if is_compound_assignment(op) => {
                    self.visit_expr_mut(right);
                    self.access(left, Access::InPlace);
                }
                _ => visit_mut::visit_expr_mut(self, expr),
            },
            Expr::Call(call) => {
                visit_mut::visit_expr_call_mut(self, call);
                let dropped = call.args.first().filter(|_| source(&call.func).rsplit("::").next() == Some("drop"));
                if let Some(var) = dropped.and_then(bare_name).and_then(|ident| self.resolve(ident)) {
                    self.program.vars[var].facts.looks_like_guard = false;
                }
            }
            Expr::Struct(literal) => {
                literal.fields.iter_mut().for_each(|field| self.visit_expr_mut(&mut field.expr));
                literal.rest.iter_mut().for_each(|rest| self.access(rest, Access::Parts));
            }
            Expr::If(branch) => self.scan_if(branch),
            Expr::Match(choice) => self.scan_match(choice),
            Expr::Loop(it) => self.scan_loop(it.label.as_ref(), &mut it.body, |_| None),
            Expr::While(it) => {
                self.scan_loop(it.label.as_ref(), &mut it.body, |this| {
                    Some(this.scan_condition(&mut it.cond, &mut Vec::new()))
                });
            }
            Expr::ForLoop(it) => {
                self.visit_expr_mut(&mut it.expr);
                self.scan_loop(it.label.as_ref(), &mut it.body, |this| {
                    let done = this.tip.node;
                    this.bind(&it.pat, "");
                    Some(done)
                });
            }
            Expr::Block(syn::ExprBlock { label: Some(label), block, .. }) => {
                let exit = self.push_native_target(Some(label), None);
                self.visit_block_mut(block);
                self.targets.pop();
                self.program.flow.edge(self.tip.node, exit);
                self.tip.node = exit;
            }
            Expr::Closure(closure) => self.scan_closure(|this| {
                closure.inputs.iter().for_each(|input| drop(this.bind(input, "")));
                this.visit_expr_mut(&mut closure.body);
            }),
            Expr::Async(it) => self.scan_closure(|this| this.visit_block_mut(&mut it.block)),
            Expr::Const(_) => {}
            Expr::Repeat(repeat) => self.visit_expr_mut(&mut repeat.expr),
            Expr::Return(_) => {
                visit_mut::visit_expr_mut(self, expr);
                self.diverge();
            }
            Expr::Break(_) | Expr::Continue(_) => self.scan_jump(expr),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}
