//! Which stored shapes this worker can run.

use std::collections::HashMap;

use crate::Error;
use crate::machine::{Code, Fault, Shape};
use crate::store::{ShapeId, Store};
use crate::value::{Name, read_record, write_record};

#[derive(Default)]
pub(super) struct Shapes {
    current: HashMap<Name, ShapeId>,
    refusals: HashMap<ShapeId, String>,
}

fn no_such_process(process: &str) -> String {
    format!("the worker has no process `{process}`")
}

impl Shapes {
    /// Stores this build's shapes, and tells the store why it refuses the others.
    pub async fn enlist(code: &Code, store: &dyn Store) -> Result<Self, Error> {
        let ours: HashMap<_, _> = code.programs.iter().map(|it| (it.name.clone(), Shape::of(code, it))).collect();
        let bodies = ours.iter().map(|(process, shape)| (process.clone(), write_record(shape)));
        let mut shapes = Self::default();
        let mut verdicts = Vec::new();
        for row in store.add_shapes(bodies.collect()).await? {
            let refusal = match (ours.get(&row.process), read_record::<Shape>(&row.body)) {
                (None, _) => Some(no_such_process(&row.process)),
                (_, Err(error)) => Some(format!("its shape cannot be read: {error}")),
                (Some(ours), Ok(stored)) if *ours == stored => None,
                (Some(ours), Ok(stored)) => Some(format!(
                    "it was stored by other code: {}",
                    stored.difference(ours).unwrap_or_else(|| "another process is now called".to_owned())
                )),
            };
            match &refusal {
                Some(refusal) => drop(shapes.refusals.insert(row.id, refusal.clone())),
                None => drop(shapes.current.insert(row.process, row.id)),
            }
            verdicts.push((row.id, refusal));
        }
        let queued =
            code.steps.values().filter(|step| step.policy.is_queued()).map(|step| (step.def.name, step.policy));
        store.describe_worker(verdicts, queued.collect()).await?;
        Ok(shapes)
    }

    /// The shape that an instance has after its next turn, if it may have one.
    pub fn admit(&self, process: &str, stored: Option<ShapeId>) -> Result<ShapeId, Fault> {
        match (stored.and_then(|shape| self.refusals.get(&shape)), self.current.get(process)) {
            (Some(refusal), _) => Err(Fault(refusal.clone())),
            (None, None) => Err(Fault(no_such_process(process))),
            (None, Some(&shape)) => Ok(shape),
        }
    }
}
