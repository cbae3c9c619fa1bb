/* Receives and drops with libxdp and its default program: libxdp INTERFACE poll|spin */
#include <errno.h>
#include <linux/if_link.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <xdp/xsk.h>

#include "receiver.h"

enum { BATCH = 64, FRAMES = 4096, FRAME_SIZE = XSK_UMEM__DEFAULT_FRAME_SIZE };
/* A spinning receiver sleeps after some milliseconds, to leave the CPU to the next contender. */
enum { SPINS = 1 << 16 };

static struct xsk_ring_prod fill;
static struct xsk_ring_cons completions, rx;
static struct xsk_socket *xsk;
static unsigned spin_budget;

static _Noreturn void *receive(void *unused)
{
	struct pollfd readable = { .fd = xsk_socket__fd(xsk), .events = POLLIN };
	for (unsigned idle = 0;;) {
		__u32 from, to = 0, taken = xsk_ring_cons__peek(&rx, BATCH, &from);
		if (!taken) {
			if (idle++ >= spin_budget)
				poll(&readable, 1, -1);
			else if (xsk_ring_prod__needs_wakeup(&fill))
				poll(&readable, 1, 0);
#ifdef __x86_64__
			__builtin_ia32_pause();
#endif
			continue;
		}
		/* The fill ring has room for every frame. */
		xsk_ring_prod__reserve(&fill, taken, &to);
		for (__u32 i = 0; i < taken; i++)
			*xsk_ring_prod__fill_addr(&fill, to + i) = xsk_ring_cons__rx_desc(&rx, from + i)->addr;
		xsk_ring_prod__submit(&fill, taken);
		xsk_ring_cons__release(&rx, taken);
		count(taken);
		idle = 0;
	}
}

int main(int argc, char **argv)
{
	require(argc == 3, "start", "give an interface, and poll or spin");
	spin_budget = strcmp(argv[2], "spin") ? 0 : SPINS;

	size_t size = (size_t)FRAMES * FRAME_SIZE;
	void *frames = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(frames != MAP_FAILED, "map the frames", strerror(errno));
	struct xsk_umem *umem;
	struct xsk_umem_config layout = { .fill_size = FRAMES, .comp_size = BATCH, .frame_size = FRAME_SIZE };
	int error = xsk_umem__create(&umem, frames, size, &fill, &completions, &layout);
	require(!error, "register the frames", strerror(-error));

	struct xsk_socket_config options = {
		.rx_size = XSK_RING_CONS__DEFAULT_NUM_DESCS,
		.xdp_flags = XDP_FLAGS_DRV_MODE,
		.bind_flags = XDP_USE_NEED_WAKEUP,
	};
	error = xsk_socket__create(&xsk, argv[1], 0, umem, &rx, NULL, &options);
	require(!error, "bind", strerror(-error));

	__u32 at = 0;
	xsk_ring_prod__reserve(&fill, FRAMES, &at);
	for (__u32 i = 0; i < FRAMES; i++)
		*xsk_ring_prod__fill_addr(&fill, at + i) = (__u64)i * FRAME_SIZE;
	xsk_ring_prod__submit(&fill, FRAMES);
	return serve(receive);
}
