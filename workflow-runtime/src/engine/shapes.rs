//! What this build makes of each stored shape, and of the instances that have it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::Engine;
use crate::Error;
use crate::machine::{Code, Fault, Instance, Obstacle, Shape, Upgrade};
use crate::store::{Claimed, ShapeId, ShapeRow, Store, Successor};
use crate::value::Name;

/// How many instances a dry run reads at a time.
const PAGE: usize = 256;

#[derive(Default)]
pub(super) struct Shapes {
    current: HashMap<Name, ShapeId>,
    upgrades: HashMap<ShapeId, Result<Arc<Upgrade>, Obstacle>>,
}

/// This build's shape of each process, with its stored form.
type Ours = HashMap<Name, (Shape, Vec<u8>)>;

fn shapes_of(code: &Code) -> Ours {
    let shapes = code.programs.iter().map(|program| (program.name.clone(), Shape::of(code, program)));
    shapes
        .map(|(name, shape)| {
            let body = shape.to_json();
            (name, (shape, body))
        })
        .collect()
}

impl Shapes {
    /// Knows which of `rows` are this build's own, and has planned nothing yet.
    fn new(ours: &Ours, rows: &[ShapeRow]) -> Self {
        let current = rows.iter().filter(|row| ours.get(&row.process).is_some_and(|(_, body)| *body == row.body));
        Self { current: current.map(|row| (row.process.clone(), row.id)).collect(), upgrades: HashMap::new() }
    }

    /// Works out how instances of a stored shape get to this build's.
    fn plan(&mut self, code: &Code, ours: &Ours, row: &ShapeRow) -> &Result<Arc<Upgrade>, Obstacle> {
        let ShapeRow { id, process, body } = row;
        let upgrade = match (code.program(process).zip(ours.get(process)), serde_json::from_slice::<Shape>(body)) {
            (None, _) => Err(Obstacle::no_process(process)),
            (_, Err(error)) => Err(Obstacle::new(process, None, format!("its shape cannot be read: {error}"))),
            (Some((program, (new, _))), Ok(mut old)) => {
                old.is_newer = self.current.get(process).is_some_and(|current| current < id);
                Ok(Arc::new(Upgrade::new(code, program, old, new)))
            }
        };
        self.upgrades.entry(*id).or_insert(upgrade)
    }

    /// Stores this build's shapes, and wakes the instances that have something to arm or may have to be held.
    pub async fn enlist(code: &Code, store: &dyn Store) -> Result<Self, Error> {
        let ours = shapes_of(code);
        let rows =
            store.add_shapes(ours.iter().map(|(process, (_, body))| (process.clone(), body.clone())).collect()).await?;
        let mut shapes = Self::new(&ours, &rows);
        let successors = rows.iter().map(|row| {
            let is = shapes.current.get(&row.process).copied().unwrap_or(0);
            let wakes = is != row.id && !shapes.plan(code, &ours, row).as_ref().is_ok_and(|upgrade| upgrade.can_wait());
            Successor { of: row.id, is, wakes }
        });
        let queued =
            code.steps.values().filter(|step| step.policy.is_queued()).map(|step| (step.def.name, step.policy));
        store.describe_worker(successors.collect(), queued.collect()).await?;
        Ok(shapes)
    }

    /// The shape that an instance has after its next turn, and how it gets there.
    pub fn admit(&self, process: &str, stored: Option<ShapeId>) -> Result<(ShapeId, Option<Arc<Upgrade>>), Fault> {
        let current = *self.current.get(process).ok_or_else(|| Obstacle::no_process(process))?;
        Ok((current, stored.filter(|&shape| shape != current).map(|shape| self.upgrade(process, shape)).transpose()?))
    }

    fn upgrade(&self, process: &str, shape: ShapeId) -> Result<Arc<Upgrade>, Obstacle> {
        self.upgrades
            .get(&shape)
            .cloned()
            .unwrap_or_else(|| Err(Obstacle::new(process, None, "its shape is not stored")))
    }

    /// Does all that the worker does to take an instance over, short of its turn.
    fn try_out(&self, code: &Code, instance: Claimed) -> Result<(), Fault> {
        code.program(&instance.process).ok_or_else(|| Obstacle::no_process(&instance.process))?;
        let upgrade = instance.shape.map(|shape| self.upgrade(&instance.process, shape)).transpose()?;
        let (stored, pending) = instance.contents.map_err(Fault)?;
        Instance::take_over(code, &instance.process, stored, upgrade.as_deref(), &pending).map(drop)
    }
}

/// Open instances of one process that this build would treat alike.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct UpgradeForecast {
    /// The name of their process.
    pub process: String,
    /// Whether code of another shape stored them.
    pub is_outdated: bool,
    /// Why they would be held. `None` if they would go on.
    pub obstacle: Option<String>,
    /// How many there are.
    pub instances: u64,
    /// The id of the oldest.
    pub example: String,
}

impl Engine {
    /// Says what would become of every open instance if this build ran them. It changes nothing and runs no step, so
    /// call it on a [client](crate::Builder::connect) of the live database before a deploy.
    pub async fn upgrade_dry_run(&self) -> Result<Vec<UpgradeForecast>, Error> {
        let (code, store) = (&self.shared.code, &self.shared.store);
        let (ours, rows) = (shapes_of(code), store.shapes().await?);
        let mut shapes = Shapes::new(&ours, &rows);
        // This build's own too: a type can change in ways that no shape shows.
        for row in &rows {
            shapes.plan(code, &ours, row);
        }
        let (mut forecasts, mut after) = (BTreeMap::new(), 0);
        loop {
            let page = store.open_instances(after, PAGE).await?;
            let Some(last) = page.last() else { return Ok(forecasts.into_values().collect()) };
            after = last.key;
            for instance in page {
                let (process, example) = (instance.process.to_string(), instance.id.to_string());
                let is_outdated =
                    instance.shape.is_some_and(|shape| shapes.current.get(&instance.process) != Some(&shape));
                let obstacle = shapes.try_out(code, instance).err().map(|fault| fault.0);
                let key = (process.clone(), obstacle.clone(), is_outdated);
                forecasts
                    .entry(key)
                    .or_insert(UpgradeForecast { process, is_outdated, obstacle, instances: 0, example })
                    .instances += 1;
            }
        }
    }
}
