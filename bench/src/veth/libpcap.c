/* Receives and drops with libpcap's memory-mapped ring: libpcap INTERFACE */
#include <pcap/pcap.h>

#include "receiver.h"

static pcap_t *capture;

static void ignore(u_char *user, const struct pcap_pkthdr *header, const u_char *bytes)
{
}

static _Noreturn void *receive(void *unused)
{
	for (;;) {
		int taken = pcap_dispatch(capture, -1, ignore, NULL);
		require(taken >= 0, "receive", pcap_geterr(capture));
		count(taken);
	}
}

int main(int argc, char **argv)
{
	char problem[PCAP_ERRBUF_SIZE];
	require(argc == 2, "start", "give an interface");
	capture = pcap_create(argv[1], problem);
	require(capture != NULL, "capture", problem);
	pcap_set_snaplen(capture, 2048);
	pcap_set_buffer_size(capture, 16 << 20);
	pcap_set_timeout(capture, 4);
	require(pcap_activate(capture) >= 0, "capture", pcap_geterr(capture));
	return serve(receive);
}
