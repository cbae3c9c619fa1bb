/* Lets a socket's packets through only if its own port is `port`. It suits either direction. */
struct __sk_buff {
	unsigned int unused[34], local_port;
};

const volatile unsigned int port;

__attribute__((section("cgroup/skb"), used))
int one_port(struct __sk_buff *skb)
{
	return skb->local_port == port;
}
