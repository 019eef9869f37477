//! Events that no wait has taken, and the waits that want one.

use std::collections::{BTreeMap, BTreeSet};

use super::{Accepted, Input, Token};
use crate::time::Time;
use crate::value::{Name, Value};

pub(super) struct Letter {
    pub name: Name,
    pub key: Option<Name>,
    pub payload: Value,
    pub at: Time,
    pub actor: Option<Name>,
}

/// Event name, key, and a number to sort by.
type Sorted = BTreeSet<(Name, Option<Name>, u64)>;

#[derive(Default)]
pub(super) struct Mailbox {
    letters: BTreeMap<u64, Letter>,
    /// Letters that are not reserved. One with a key is also listed without, as any wait may take it.
    available: Sorted,
    listeners: Sorted,
}

fn first(sorted: &Sorted, name: &Name, key: Option<&Name>) -> Option<u64> {
    let (found_name, found_key, number) = sorted.range((name.clone(), key.cloned(), 0)..).next()?;
    (found_name == name && found_key.as_ref() == key).then_some(*number)
}

impl Letter {
    fn listings(&self, seq: u64) -> [(Name, Option<Name>, u64); 2] {
        [(self.name.clone(), None, seq), (self.name.clone(), self.key.clone(), seq)]
    }
}

impl Mailbox {
    pub fn len(&self) -> usize {
        self.letters.len()
    }

    pub fn add(&mut self, accepted: Accepted) {
        if let Accepted { seq: Some(seq), at, actor, input: Input::Event { name, key, payload } } = accepted {
            self.letters.insert(seq, Letter { name, key, payload, at, actor });
            self.release(seq);
        }
    }

    /// The oldest event that a wait for `name` and `key` may take.
    pub fn oldest(&self, name: &Name, key: Option<&Name>) -> Option<(u64, Time)> {
        first(&self.available, name, key).map(|seq| (seq, self.letters[&seq].at))
    }

    /// The wait, armed first, that wants this event, if the event is still to be had.
    pub fn first_listener(&self, seq: u64) -> Option<Token> {
        let letter = self.letters.get(&seq)?;
        self.available.contains(&(letter.name.clone(), None, seq)).then_some(())?;
        let keys = [None, letter.key.as_ref()];
        keys.into_iter().filter_map(|key| first(&self.listeners, &letter.name, key)).min()
    }

    pub fn reserve(&mut self, seq: u64) {
        for listing in self.letters.get(&seq).into_iter().flat_map(|letter| letter.listings(seq)) {
            self.available.remove(&listing);
        }
    }

    pub fn release(&mut self, seq: u64) {
        self.available.extend(self.letters.get(&seq).into_iter().flat_map(|letter| letter.listings(seq)));
    }

    pub fn take(&mut self, seq: u64) -> Option<Letter> {
        self.reserve(seq);
        self.letters.remove(&seq)
    }

    pub fn listen(&mut self, name: &Name, key: Option<&Name>, token: Token) {
        self.listeners.insert((name.clone(), key.cloned(), token));
    }

    pub fn stop_listening(&mut self, name: &Name, key: Option<&Name>, token: Token) {
        self.listeners.remove(&(name.clone(), key.cloned(), token));
    }
}
