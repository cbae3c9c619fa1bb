/* SYN cookies as the engine makes them: one SipHash-2-4 over the connection, keyed by the minute. */

NATIVE void sip_rounds(__u64 *v, int rounds)
{
#pragma unroll
	while (rounds--) {
		v[0] += v[1], v[2] += v[3];
		v[1] = __builtin_rotateleft64(v[1], 13) ^ v[0];
		v[3] = __builtin_rotateleft64(v[3], 16) ^ v[2];
		v[0] = __builtin_rotateleft64(v[0], 32);
		v[2] += v[1], v[0] += v[3];
		v[1] = __builtin_rotateleft64(v[1], 17) ^ v[2];
		v[3] = __builtin_rotateleft64(v[3], 21) ^ v[0];
		v[2] = __builtin_rotateleft64(v[2], 32);
	}
}

NATIVE void sip_absorb(__u64 *v, __u64 word)
{
	v[3] ^= word;
	sip_rounds(v, 2);
	v[0] ^= word;
}

EXPORTED __u64 native_secret;

NATIVE __u64 this_minute(void)
{
	return native_time / 60000000000;
}

/* The hash fills 30 bits, and the index of the segment size the low 2. */
NATIVE __u32 cookie_offset(const void *addresses, int words, const void *tcp, __u64 minute,
			   __u64 index)
{
	__u64 v[] = { native_secret ^ 0x736f6d6570736575, minute ^ 0x646f72616e646f6d,
		      native_secret ^ 0x6c7967656e657261, minute ^ 0x7465646279746573 };
#pragma unroll
	for (int i = 0; i < words; i++)
		sip_absorb(v, word_at(addresses + 8 * i) | (__u64)word_at(addresses + 8 * i + 4) << 32);
	sip_absorb(v, word_at(tcp) | index << 32 | (8ull * words + 5) << 56);
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return (v[0] ^ v[1] ^ v[2] ^ v[3]) << 2 | index;
}

NATIVE __u16 wanted_segment_size(const __u8 *option, const __u8 *end)
{
	__u16 size = 0;
	while (option < end && option[0]) {
		if (option[0] == 1) {
			option++;
			continue;
		}
		if (option + 2 > end || option[1] < 2 || option + option[1] > end)
			break;
		if (option[0] == 2 && option[1] == 4)
			size = (option[2] << 8 | option[3]) ?: size;
		option += option[1];
	}
	return size;
}

NATIVE long make_cookie(const void *addresses, int words, const void *tcp, __u32 tcp_size)
{
	static const __u16 all_sizes[][4] = { { 536, 1300, 1440, 1460 }, { 1220, 1420, 1440, 8940 } };
	const __u16 *sizes = all_sizes[words > 1], wanted = wanted_segment_size(tcp + 20, tcp + tcp_size);
	__u32 index = (wanted >= sizes[1]) + (wanted >= sizes[2]) + (wanted >= sizes[3]);
	__u32 sequence = __builtin_bswap32(word_at(tcp + 4));
	__u32 cookie = sequence + cookie_offset(addresses, words, tcp, this_minute(), index);
	return (long)sizes[index] << 32 | cookie;
}

/* A cookie holds for the rest of its minute and all of the next. */
NATIVE long check_cookie(const void *addresses, int words, const void *tcp)
{
	__u32 offset = __builtin_bswap32(word_at(tcp + 8)) - __builtin_bswap32(word_at(tcp + 4));
	__u64 now = this_minute();
	for (__u64 minute = now - !!now; minute <= now; minute++)
		if (cookie_offset(addresses, words, tcp, minute, offset & 3) == offset)
			return 0;
	return -1;
}

#define bpf_tcp_raw_gen_syncookie_ipv4(ip, tcp, size) make_cookie(&(ip)->saddr, 1, tcp, size)
#define bpf_tcp_raw_gen_syncookie_ipv6(ip, tcp, size) make_cookie(&(ip)->saddr, 4, tcp, size)
#define bpf_tcp_raw_check_syncookie_ipv4(ip, tcp) check_cookie(&(ip)->saddr, 1, tcp)
#define bpf_tcp_raw_check_syncookie_ipv6(ip, tcp) check_cookie(&(ip)->saddr, 4, tcp)
