//! Where a packet and its clones go, as JSON.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};
use xdplane::{ClonedPacket, Destination, Redirect, Tunnel};

/// `{"ifindex":3}`, and likewise for the other destinations. It is empty if there is no
/// destination.
pub struct RedirectJson<'a>(pub &'a Redirect);

impl Serialize for RedirectJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        let mut by_way_of = |way: &str, index: &u32| {
            object.serialize_entry("ifindex", index)?;
            object.serialize_entry(way, &true)
        };
        match &self.0.destination {
            Destination::Ingress(index) => by_way_of("ingress", index)?,
            Destination::Peer(index) => by_way_of("peer", index)?,
            Destination::Neighbour(index) => by_way_of("neighbour", index)?,
            Destination::Interface(index) => object.serialize_entry("ifindex", index)?,
            Destination::Broadcast(indices) => object.serialize_entry("broadcast", indices)?,
            Destination::Cpu(cpu) => object.serialize_entry("cpu", cpu)?,
            Destination::Socket(queue) => object.serialize_entry("queue", queue)?,
            Destination::Nowhere => {}
            _ => object.serialize_entry("unreported", &true)?,
        }
        if let Some(address) = self.0.next_hop {
            object.serialize_entry("next_hop", &address)?;
        }
        if !self.0.programs.is_empty() {
            object.serialize_entry("programs", &self.0.programs)?;
        }
        object.end()
    }
}

pub fn clones_json(clones: &[ClonedPacket]) -> Value {
    let one = |it: &ClonedPacket| json!({"redirect": RedirectJson(&it.redirect), "data": hex::encode(&it.data)});
    clones.iter().map(one).collect()
}

pub fn tunnel_json(
    Tunnel { id, remote, local, tos, ttl, label, flags, options, .. }: &Tunnel,
) -> Value {
    json!({
        "id": id, "remote": remote, "local": local, "tos": tos, "ttl": ttl, "label": label,
        "flags": flags, "options": hex::encode(options),
    })
}
