//! What comes before a wait and what after. A step that crosses a wait would be skipped or done twice.

use std::collections::{BTreeMap, BTreeSet};

use super::shape::{Outline, Shape};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Before,
    After,
    /// In another branch that runs at the same time.
    Beside,
}

/// The places of one process, as seen from each other.
pub(super) struct Order<'a> {
    pub outline: &'a Outline,
    pub chains: Vec<Vec<usize>>,
    /// For each place, the choices around it and its arm in each.
    arms: Vec<Vec<(&'a str, &'a str)>>,
    effects: Vec<BTreeSet<&'a str>>,
}

impl<'a> Order<'a> {
    pub fn new(shape: &'a Shape, outline: &'a Outline) -> Self {
        let arms =
            outline.waits.iter().map(|place| place.arms.split(' ').filter_map(|arm| arm.split_once('.')).collect());
        // Two calls of one step can change places too, so each also counts as it is written.
        let effects = outline.waits.iter().map(|place| {
            let mut effects = shape.effects(place);
            effects.extend((!effects.is_empty() || place.is == "shared data").then(|| place.call()));
            effects
        });
        Self {
            outline,
            chains: (0..outline.waits.len()).map(|place| outline.chain(place)).collect(),
            arms: arms.collect(),
            effects: effects.collect(),
        }
    }

    /// Where `other` is for an instance at `place`. `None` if they are in different arms of a choice.
    pub fn side(&self, place: usize, other: usize) -> Option<Side> {
        let parting =
            self.arms[place].iter().zip(&self.arms[other]).enumerate().find(|(_, (ours, theirs))| ours != theirs);
        match parting {
            Some((level, (ours, theirs))) if ours.0 == theirs.0 => {
                let forks_here = |&fork: &usize| self.has_branches(fork) && self.arms[fork].len() == level;
                self.chains[place].iter().any(forks_here).then_some(Side::Beside)
            }
            _ if other == place => None,
            _ => Some(if other < place { Side::Before } else { Side::After }),
        }
    }

    fn has_branches(&self, place: usize) -> bool {
        self.outline.waits[place].is_concurrent() && self.outline.waits[place].is != "parallel for"
    }

    /// Which branch of `fork` the place is in.
    pub fn branch(&self, place: usize, fork: usize) -> Option<&str> {
        self.arms[place].get(self.arms[fork].len()).filter(|_| self.has_branches(fork)).map(|(_, arm)| *arm)
    }
}

/// By how much each effect has become more or less frequent on each side of a wait. Those of a called process add to
/// those of its call.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shift(BTreeMap<String, [i32; 3]>);

impl Shift {
    pub fn between(old: &Order, from: usize, new: &Order, to: usize) -> Self {
        let mut counts = BTreeMap::<&str, [i32; 3]>::new();
        for (order, place, sign) in [(old, from, -1), (new, to, 1)] {
            for (waits, action) in &order.outline.actions {
                counts.entry(action).or_default()[if *waits <= place { Side::Before } else { Side::After } as usize] +=
                    sign;
            }
            for (other, effects) in order.effects.iter().enumerate() {
                let Some(side) = order.side(place, other) else { continue };
                for effect in effects {
                    counts.entry(effect).or_default()[side as usize] += sign;
                }
            }
        }
        Self(
            counts
                .into_iter()
                .filter(|(_, sides)| *sides != [0; 3])
                .map(|(name, sides)| (name.to_owned(), sides))
                .collect(),
        )
    }

    pub fn plus(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        for (name, sides) in &other.0 {
            let total = sum.0.entry(name.clone()).or_default();
            *total = std::array::from_fn(|side| total[side] + sides[side]);
        }
        sum
    }

    /// An effect that has left one side for another, and what would come of it.
    pub fn crossing(&self) -> Option<String> {
        let (name, [before, ..]) =
            self.0.iter().find(|(_, sides)| sides.iter().any(|&it| it < 0) && sides.iter().any(|&it| it > 0))?;
        let harm = match before.signum() {
            -1 => "done again",
            1 => "skipped",
            _ => "skipped or done again",
        };
        Some(format!("`{name}` has moved across it, and would be {harm}"))
    }
}
