//! Tracks the volumes that a person has reserved for a claim, as in a restore, until that claim is bound.
//!
//! A reserved volume has a `claimRef` with no uid. Kubernetes binds it in two writes: it first adds the claim's uid to
//! the volume, and then the volume's name to the claim. Between the two the volume looks like any other bound volume,
//! and the claim like one that needs a new volume. A StatefulSet creates the claim's pod at just that moment. So a
//! reservation that we have seen lasts until we have seen both writes.

use super::records::Index;
use crate::model::{ClaimName, Reservation, Text, VolumeClaimRef};

impl Index {
    /// Replaces what we know of whom the volume is reserved for. `claim_ref` is None if the volume has none, or is gone.
    pub(super) fn set_reservation(&mut self, volume: &Text, claim_ref: Option<VolumeClaimRef>) {
        let earlier = self.remove_reservation(volume);
        let Some(claim_ref) = claim_ref else { return };
        let was_reserved = earlier.is_some_and(|earlier| earlier.claim == claim_ref.claim);
        if claim_ref.has_uid && (!was_reserved || self.is_bound_to(&claim_ref.claim, volume)) {
            return;
        }
        let ClaimName { namespace, name } = claim_ref.claim.clone();
        self.reservations.entry(namespace).or_default().insert(Reservation { claim: name, volume: volume.clone() });
        self.reserved_volumes.insert(volume.clone(), claim_ref);
    }

    /// To be called when a claim names this volume.
    pub(super) fn end_reservation_if_bound(&mut self, volume: &Text) {
        let claim_ref = self.reserved_volumes.get(volume);
        if claim_ref.is_some_and(|claim_ref| claim_ref.has_uid && self.is_bound_to(&claim_ref.claim, volume)) {
            self.remove_reservation(volume);
        }
    }

    fn is_bound_to(&self, claim: &ClaimName, volume: &Text) -> bool {
        let claim = self.namespace(&claim.namespace).claims.get(&claim.name);
        claim.is_some_and(|claim| claim.volume.as_ref() == Some(volume))
    }

    fn remove_reservation(&mut self, volume: &Text) -> Option<VolumeClaimRef> {
        let claim_ref = self.reserved_volumes.remove(volume)?;
        if let Some(in_namespace) = self.reservations.get_mut(&claim_ref.claim.namespace) {
            in_namespace.remove(&Reservation { claim: claim_ref.claim.name.clone(), volume: volume.clone() });
        }
        Some(claim_ref)
    }
}
