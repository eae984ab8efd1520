//! The check that starts every collective, so that either all ranks go on or none does.
//!
//! It is one small all-reduce of a hash, whatever the collective, and leaving the world takes part in it too. So ranks
//! that call different things still meet. Only if the hashes differ do they exchange what they hashed.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::World;
use super::call::{Call, Fact, difference};
use super::transport::Transport;
use crate::Error;

/// What one rank is about to do.
#[derive(Hash, Serialize, Deserialize)]
enum Intent {
    Call(Vec<Fact>),
    Fail(String),
    Leave(String),
}

impl World {
    /// Gives `checked` back if every rank makes this call, and none has failed.
    pub(super) fn agree<V>(&self, call: &Call, checked: Result<V, Error>) -> Result<V, Error> {
        self.vote(call, checked, false).map(|(value, _)| value)
    }

    /// Like [`agree`](Self::agree), and it picks the transport for the call's tensors.
    pub(super) fn begin<V>(&self, call: &Call, checked: Result<V, Error>) -> Result<(V, Transport<'_>), Error> {
        // An earlier kernel's fault is found now, while the others can still be told.
        let checked =
            checked.and_then(|value| call.devices.iter().try_for_each(|own| own.synchronize()).map(|()| value));
        let card = self.cards.eligible(&call.devices).filter(|_| self.size() > 1);
        let (value, needs_host) = self.vote(call, checked, card.is_none())?;
        Ok((value, Transport::new(&self.host, &self.cards, card.filter(|_| !needs_host))))
    }

    /// Tells the other ranks, at their next call, that this one makes no more.
    pub(super) fn leave(&self, how: &str) {
        if self.departure.get().is_none() {
            self.compare(&Intent::Leave(how.to_owned()), false);
        }
    }

    /// [`agree`](Self::agree), which also says whether any rank's `flag` is set.
    fn vote<V>(&self, call: &Call, checked: Result<V, Error>, flag: bool) -> Result<(V, bool), Error> {
        let refuse = |detail: &str| Error::argument(call.operation, detail);
        if let Some(departure) = self.departure.get() {
            return Err(refuse(departure));
        }
        let intent = match &checked {
            Ok(_) => Intent::Call(call.facts.clone()),
            Err(error) => {
                let message = error.to_string();
                Intent::Fail(message.strip_prefix(&format!("{}: ", call.operation)).unwrap_or(&message).to_owned())
            }
        };
        let (intents, flag) = self.compare(&intent, flag);
        let departure = intents.iter().enumerate().find_map(|(rank, intent)| match intent {
            Intent::Leave(how) => Some(format!("rank {rank} {how}, so the world has ended")),
            _ => None,
        });
        if let Some(departure) = departure {
            return Err(refuse(self.departure.get_or_init(|| departure)));
        }
        let value = checked?;
        objection(&intents).map_or(Ok((value, flag)), |detail| Err(refuse(&detail)))
    }

    /// The intent of each rank, or none if all are the same; and whether any rank's `flag` is set.
    fn compare(&self, intent: &Intent, flag: bool) -> (Vec<Intent>, bool) {
        let mut hasher = DefaultHasher::new();
        intent.hash(&mut hasher);
        let [ones, zeros, flag] = self.host.bitwise_or(&[hasher.finish(), !hasher.finish(), flag.into()])[..] else {
            unreachable!("it gives as many words as it takes")
        };
        // A bit that is a one on some rank and a zero on another.
        let differ = ones & zeros != 0;
        let each = |rank| self.host.broadcast_value(intent, rank);
        (if differ { (0..self.size()).map(each).collect() } else { Vec::new() }, flag != 0)
    }
}

/// Why ranks with these intents cannot go on.
fn objection(intents: &[Intent]) -> Option<String> {
    let failure = intents.iter().enumerate().find_map(|(rank, intent)| match intent {
        Intent::Fail(why) => Some(format!("on rank {rank}, {why}")),
        _ => None,
    });
    failure.or_else(|| {
        intents.iter().enumerate().find_map(|(rank, intent)| match (&intents[0], intent) {
            (Intent::Call(first), Intent::Call(other)) => {
                difference(first, other, rank).map(|difference| format!("the ranks disagree on {difference}"))
            }
            _ => None,
        })
    })
}
