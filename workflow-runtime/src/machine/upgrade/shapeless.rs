//! Arguments that no shape describes: those of an instance that has not begun, and of an undo that a helper sets up.

use std::collections::BTreeMap;

use super::Obstacle;
use super::carry::run_rule;
use crate::machine::Threads;
use crate::machine::program::{Param, Program, RuleDef, RuleKind};
use crate::machine::thread::ROOT;
use crate::value::{Name, Value};

/// Each is taken as it is if it can be read, and otherwise from the first rule that works.
pub(super) fn adopted(
    owner: &str,
    params: &[Param],
    rules: &[RuleDef],
    stored: &BTreeMap<Name, Value>,
) -> Result<BTreeMap<Name, Value>, String> {
    let values = params.iter().map(|param| {
        let given = rules.iter().filter_map(|rule| match rule.kind {
            RuleKind::Rename { to, from } if to == param.name => stored.get(from).cloned(),
            RuleKind::Compute { to, params, run, .. } if to == param.name => {
                let values = params.iter().map(|it| stored.get(it.name).cloned()).collect::<Option<Vec<_>>>()?;
                run_rule(run, &values).ok()
            }
            _ => None,
        });
        let value = stored.get(param.name).cloned().into_iter().chain(given).find(|value| (param.data.rewrite)(value).is_ok());
        let name = param.name;
        Ok((name.into(), value.ok_or_else(|| format!("the argument `{name}` of `{owner}` is missing or of another type; give `{owner}` an `upgrade({name} = ..)` rule"))?))
    });
    values.collect()
}

/// For an instance that has not begun, and may have been started by other code.
pub(crate) fn adopt_input(program: &Program, threads: &mut Threads) -> Result<(), Obstacle> {
    let values = adopted(&program.name, program.def.params, program.def.rules, &threads.root_arguments());
    threads.set_arguments(ROOT, values.map_err(|reason| Obstacle::new(&program.name, None, reason))?);
    Ok(())
}
