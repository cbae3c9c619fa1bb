/* Makes the calls that a packet asks for, and writes their results after the request. */
#define RELOCATED __attribute__((preserve_access_index))

/* None of these has the layout that it has in the engine or in Linux. */
union nf_inet_addr { __u32 ip; __u32 ip6[4]; } RELOCATED;
struct nf_conntrack_tuple {
	struct {
		__u8 protonum;
		union { __u16 all; } RELOCATED u;
		union nf_inet_addr u3;
	} RELOCATED dst;
} RELOCATED;
struct nf_conntrack_tuple_hash { struct nf_conntrack_tuple tuple; } RELOCATED;
struct nf_conn {
	__u32 mark, timeout;
	unsigned long status;
	struct nf_conntrack_tuple_hash tuplehash[2];
	union { struct { __u8 state; } RELOCATED tcp; } RELOCATED proto;
} RELOCATED;

struct options { int netns_id, error; __u8 l4proto, dir; __u16 zone; __u8 zone_dir, reserved[3]; };

#ifdef TC
#define CONTEXT struct __sk_buff
#define SECTION "tc/ingress"
#define look_up bpf_skb_ct_lookup
#define allocate bpf_skb_ct_alloc
#else
#define CONTEXT struct xdp_md
#define SECTION "xdp"
#define look_up bpf_xdp_ct_lookup
#define allocate bpf_xdp_ct_alloc
#endif

extern struct nf_conn *look_up(CONTEXT *, void *, __u32, struct options *, __u32) __ksym;
extern struct nf_conn *allocate(CONTEXT *, void *, __u32, struct options *, __u32) __ksym;
extern struct nf_conn *bpf_ct_insert_entry(struct nf_conn *) __ksym;
extern void bpf_ct_release(struct nf_conn *) __ksym;
extern void bpf_ct_set_timeout(struct nf_conn *, __u32) __ksym;
extern int bpf_ct_change_timeout(struct nf_conn *, __u32) __ksym;
extern int bpf_ct_set_status(struct nf_conn *, __u32) __ksym;
extern int bpf_ct_change_status(struct nf_conn *, __u32) __ksym;
extern int bpf_ct_set_nat_info(struct nf_conn *, void *, int, int) __ksym;

/* A zero leaves out the call that would take it. */
struct request {
	long ethernet[2], allocates, from, to, tuple_size, options_size, protocol, namespace, zone;
	long zone_dir, status, timeout, mark, nat, nat_port;
};

struct results {
	long found, error, dir, set_status, set_timeout, set_nat;
	long status, mark, reply_address, reply_port, protocol, tcp_state, time_left;
};

const volatile __u8 shows_time;

#define CALL(function, in, tuple, options) \
	(in->options_size == 12 ? function(ctx, tuple, 12, options, 12) : \
	 in->options_size == 8 ? function(ctx, tuple, 12, options, 8) : \
	 in->tuple_size == 36 ? function(ctx, tuple, 36, options, 16) : \
	 in->tuple_size == 16 ? function(ctx, tuple, 16, options, 16) : function(ctx, tuple, 12, options, 16))

/* Host N is 10.0.0.N or a00:N::, and uses port N. */
static __always_inline __u32 address(long host)
{
	return __builtin_bswap32(0x0a000000 + host);
}

SEC(SECTION) int test(CONTEXT *ctx)
{
	PACKET(long, words, 29);
	struct request *in = (void *)words;
	struct results *out = (void *)(in + 1);
	struct options options = {
		.netns_id = in->namespace - 1, .l4proto = in->protocol, .zone = in->zone, .zone_dir = in->zone_dir,
	};
	__u32 tuple[9] = { address(in->from) }, ports = __builtin_bswap32(in->from << 16 | in->to);
	struct nf_conn *ct;

	if (in->tuple_size == 36)
		tuple[4] = address(in->to), tuple[8] = ports;
	else
		tuple[1] = address(in->to), tuple[2] = ports;

	if (in->allocates) {
		__u32 other[4] = { address(in->nat_port) };

		ct = CALL(allocate, in, tuple, &options);
		if (ct) {
			if (in->status)
				out->set_status = bpf_ct_set_status(ct, in->status);
			if (in->timeout)
				bpf_ct_set_timeout(ct, in->timeout);
			if (in->nat)
				out->set_nat = bpf_ct_set_nat_info(ct, other, in->nat_port, in->nat - 1);
			ct = bpf_ct_insert_entry(ct);
		}
	} else {
		ct = CALL(look_up, in, tuple, &options);
		if (ct && in->status)
			out->set_status = bpf_ct_change_status(ct, in->status);
		if (ct && in->timeout)
			out->set_timeout = bpf_ct_change_timeout(ct, in->timeout);
	}
	out->error = options.error;
	out->dir = options.dir;
	if (!ct)
		return 0;
	out->found = 1;
	out->status = ct->status;
	out->mark = ct->mark;
	out->reply_address = __builtin_bswap32(ct->tuplehash[1].tuple.dst.u3.ip);
	out->reply_port = __builtin_bswap16(ct->tuplehash[1].tuple.dst.u.all);
	out->protocol = ct->tuplehash[0].tuple.dst.protonum;
	out->tcp_state = ct->proto.tcp.state;
	if (shows_time)
		out->time_left = (int)(ct->timeout - bpf_jiffies64());
	if (in->mark)
		ct->mark = in->mark;
	bpf_ct_release(ct);
	return 0;
}
