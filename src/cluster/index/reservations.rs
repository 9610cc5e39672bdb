//! Tracks the volumes that a person has reserved for a claim, as in a restore, until that claim is bound.
//!
//! A reserved volume has a `claimRef` with no uid. Kubernetes binds it in two writes: it first adds the claim's uid to
//! the volume, and then the volume's name to the claim. Between the two the volume looks like any other bound volume,
//! and the claim like one that needs a new volume. A StatefulSet creates the claim's pod at just that moment. So a
//! reservation that we have seen lasts until we have seen both writes.

use super::records::Index;
use crate::model::{ClaimName, Reservation, Text, VolumeClaimRef};

impl Index {
    /// Starts, keeps or ends the volume's reservation, by its latest `claimRef`. That is None for a deleted volume too.
    pub(super) fn set_reservation(&mut self, volume: &Text, claim_ref: Option<VolumeClaimRef>) {
        let earlier = self.remove_reservation(volume);
        let Some(claim_ref) = claim_ref else { return };
        let was_reserved = earlier.is_some_and(|earlier| earlier.claim == claim_ref.claim);
        let is_being_bound = was_reserved && !self.has_seen_both_writes(volume, &claim_ref);
        if claim_ref.has_uid && !is_being_bound {
            return;
        }
        let ClaimName { namespace, name } = claim_ref.claim.clone();
        self.reservations_by_namespace
            .entry(namespace)
            .or_default()
            .insert(Reservation { claim: name, volume: volume.clone() });
        self.reservation_by_volume.insert(volume.clone(), claim_ref);
    }

    /// To be called when a claim's `spec.volumeName` is this volume.
    pub(super) fn end_reservation_if_bound(&mut self, volume: &Text) {
        let claim_ref = self.reservation_by_volume.get(volume);
        if claim_ref.is_some_and(|claim_ref| self.has_seen_both_writes(volume, claim_ref)) {
            self.remove_reservation(volume);
        }
    }

    fn has_seen_both_writes(&self, volume: &Text, VolumeClaimRef { claim, has_uid }: &VolumeClaimRef) -> bool {
        let claim = self.namespace(&claim.namespace).claims.get(&claim.name);
        *has_uid && claim.is_some_and(|claim| claim.volume.as_ref() == Some(volume))
    }

    fn remove_reservation(&mut self, volume: &Text) -> Option<VolumeClaimRef> {
        let claim_ref = self.reservation_by_volume.remove(volume)?;
        if let Some(in_namespace) = self.reservations_by_namespace.get_mut(&claim_ref.claim.namespace) {
            in_namespace.remove(&Reservation { claim: claim_ref.claim.name.clone(), volume: volume.clone() });
        }
        Some(claim_ref)
    }
}
