//! The kernel functions whose rules are known. Each of them needs a licence that suits the GPL.

use super::Arg::*;
use super::Effect::{Acquires, Enters, Exchanges, Leaves, ReadsMetadata, Releases, WritesDynptr};
use super::prototype::function;
use super::{ALL, Arg, Dynptr as Of, Effect, Prototype, Returns, SKB, Section, TC, XDP};

const XDP_MD: Arg = ContextOf { xdp: true };
const SK_BUFF: Arg = ContextOf { xdp: false };
const FROM_XDP: &[Arg] = &[XDP_MD, InOut, SizeOrZero, InOut, SizeOrZero];
const FROM_SKB: &[Arg] = &[SK_BUFF, InOut, SizeOrZero, InOut, SizeOrZero];
const CONNECTION: &str = "nf_conn";
const NEW_CONNECTION: &str = "nf_conn___init";
const SLICE: &[Arg] = &[Dynptr, Number, SliceBuffer, ConstantSize];

const fn f(name: &'static str, hooks: u8, args: &'static [Arg]) -> Prototype {
    function(name, hooks, args).gpl().packet()
}

#[rustfmt::skip]
pub static KFUNCS: &[Prototype] = &[
    // Connection tracking.
    f("bpf_xdp_ct_lookup", XDP | TC, FROM_XDP).gives(Returns::Structure(CONNECTION)).does(Acquires).since(5, 18),
    f("bpf_skb_ct_lookup", XDP | TC, FROM_SKB).gives(Returns::Structure(CONNECTION)).does(Acquires).since(5, 18),
    f("bpf_ct_release", XDP | TC, &[Structure(CONNECTION)]).void().does(Releases).since(5, 18),
    f("bpf_xdp_ct_alloc", XDP | TC, FROM_XDP).gives(Returns::Structure(NEW_CONNECTION)).does(Acquires).since(6, 0),
    f("bpf_skb_ct_alloc", XDP | TC, FROM_SKB).gives(Returns::Structure(NEW_CONNECTION)).does(Acquires).since(6, 0),
    f("bpf_ct_insert_entry", XDP | TC, &[Structure(NEW_CONNECTION)]).gives(Returns::Structure(CONNECTION)).does(Exchanges).since(6, 0),
    f("bpf_ct_set_timeout", XDP | TC, &[Structure(NEW_CONNECTION), Number]).void().since(6, 0),
    f("bpf_ct_set_status", XDP | TC, &[Structure(NEW_CONNECTION), Number]).since(6, 0),
    f("bpf_ct_change_timeout", XDP | TC, &[Structure(CONNECTION), Number]).since(6, 0),
    f("bpf_ct_change_status", XDP | TC, &[Structure(CONNECTION), Number]).since(6, 0),
    f("bpf_ct_set_nat_info", XDP | TC, &[Structure(NEW_CONNECTION), FixedInOut(16), Number, Number]).since(6, 1),

    // XDP.
    f("bpf_xdp_metadata_rx_timestamp", XDP, &[XDP_MD, FixedInOut(8)]).does(ReadsMetadata).since(6, 3),
    f("bpf_xdp_metadata_rx_hash", XDP, &[XDP_MD, FixedInOut(4), FixedInOut(4)]).does(ReadsMetadata).since(6, 3),
    f("bpf_xdp_metadata_rx_vlan_tag", XDP, &[XDP_MD, FixedInOut(2), FixedInOut(2)]).does(ReadsMetadata).since(6, 8),
    f("bpf_xdp_get_xfrm_state", XDP, &[XDP_MD, InOut, SizeOrZero]).gives(Returns::Structure("xfrm_state")).does(Acquires).since(6, 8),
    f("bpf_xdp_xfrm_state_release", XDP, &[Structure("xfrm_state")]).void().does(Releases).since(6, 8),
    f("bpf_xdp_pull_data", XDP, &[XDP_MD, Number]).moves().since(6, 18),

    // Dynptrs.
    f("bpf_dynptr_from_xdp", XDP, &[XDP_MD, Number, NewDynptr(Of::Xdp)]).since(6, 4),
    f("bpf_dynptr_from_skb", SKB, &[SK_BUFF, Number, NewDynptr(Of::Skb)]).since(6, 4),
    f("bpf_dynptr_from_skb_meta", TC, &[SK_BUFF, Number, NewDynptr(Of::SkbMetadata)]).since(6, 18),
    f("bpf_dynptr_slice", ALL, SLICE).gives(Returns::Slice { writable: false }).since(6, 4),
    f("bpf_dynptr_slice_rdwr", ALL, SLICE).gives(Returns::Slice { writable: true }).since(6, 4),
    f("bpf_dynptr_adjust", ALL, &[Dynptr, Number, Number]).since(6, 5),
    f("bpf_dynptr_is_null", ALL, &[Dynptr]).since(6, 5),
    f("bpf_dynptr_is_rdonly", ALL, &[Dynptr]).since(6, 5),
    f("bpf_dynptr_size", ALL, &[Dynptr]).since(6, 5),
    f("bpf_dynptr_clone", ALL, &[Dynptr, DynptrClone]).since(6, 5),
    f("bpf_dynptr_copy", ALL, &[Dynptr, Number, Dynptr, Number, Number]).does(WritesDynptr).since(6, 15),
    f("bpf_dynptr_memset", ALL, &[Dynptr, Number, Number, Number]).does(WritesDynptr).since(6, 17),

    // Iterators.
    f("bpf_iter_num_new", ALL, &[NewIterator(1), Number, Number]).since(6, 4),
    f("bpf_iter_num_next", ALL, &[Iterator(1)]).gives(Returns::Item(4)).since(6, 4),
    f("bpf_iter_num_destroy", ALL, &[Iterator(1)]).void().does(Releases).since(6, 4),
    f("bpf_iter_bits_new", ALL, &[NewIterator(2), FixedInOut(8), Number]).since(6, 11),
    f("bpf_iter_bits_next", ALL, &[Iterator(2)]).gives(Returns::Item(4)).since(6, 11),
    f("bpf_iter_bits_destroy", ALL, &[Iterator(2)]).void().does(Releases).since(6, 11),

    // Critical sections.
    f("bpf_rcu_read_lock", ALL, &[]).void().does(Enters(Section::Rcu)).since(6, 2),
    f("bpf_rcu_read_unlock", ALL, &[]).void().does(Leaves(Section::Rcu)).since(6, 2),
    f("bpf_preempt_disable", ALL, &[]).void().does(Enters(Section::Preemption)).since(6, 10),
    f("bpf_preempt_enable", ALL, &[]).void().does(Leaves(Section::Preemption)).since(6, 10),
    f("bpf_local_irq_save", ALL, &[NewFlags]).void().does(Enters(Section::Interrupts)).since(6, 14),
    f("bpf_local_irq_restore", ALL, &[Flags]).void().does(Leaves(Section::Interrupts)).since(6, 14),

    // Strings, which are read in a way that cannot fault.
    f("bpf_strcmp", ALL, &[Any, Any]).since(6, 17),
    f("bpf_strchr", ALL, &[Any, Number]).since(6, 17),
    f("bpf_strchrnul", ALL, &[Any, Number]).since(6, 17),
    f("bpf_strnchr", ALL, &[Any, Number, Number]).since(6, 17),
    f("bpf_strrchr", ALL, &[Any, Number]).since(6, 17),
    f("bpf_strlen", ALL, &[Any]).since(6, 17),
    f("bpf_strnlen", ALL, &[Any, Number]).since(6, 17),
    f("bpf_strspn", ALL, &[Any, Any]).since(6, 17),
    f("bpf_strcspn", ALL, &[Any, Any]).since(6, 17),
    f("bpf_strstr", ALL, &[Any, Any]).since(6, 17),
    f("bpf_strnstr", ALL, &[Any, Any, Number]).since(6, 17),
    f("bpf_strcasecmp", ALL, &[Any, Any]).since(6, 18),
    f("bpf_strcasestr", ALL, &[Any, Any]).since(6, 19),
    f("bpf_strncasestr", ALL, &[Any, Any, Number]).since(6, 19),
    f("bpf_strncasecmp", ALL, &[Any, Any, Number]).since(7, 0),

    // Others.
    f("bpf_cast_to_kern_ctx", ALL, &[Context]).gives(Returns::KernelContext).since(6, 2),
    f("bpf_rdonly_cast", ALL, &[Any, Constant]).gives(Returns::NumberedType).since(6, 2),
    f("__bpf_trap", ALL, &[]).does(Effect::Traps).since(6, 16),
];
