from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Packet


def udp(src: str = "10.1.2.3", dst: str = "192.0.2.1", dport: int = 53, ttl: int = 64) -> Packet:
    """42 bytes. It has all its addresses, so that scapy asks the network for none."""
    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    return ethernet / IP(src=src, dst=dst, ttl=ttl) / UDP(sport=1234, dport=dport)
