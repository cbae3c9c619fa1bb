/* Hands a program to DPDK's JIT. That needs no EAL, huge pages or devices. */
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rte_bpf.h>
#include <rte_log.h>

struct symbol {
	void *address;
	bool is_function, returns_pointer;
};

/* Linux has verified the program, so DPDK's validator is told that all is large enough. */
static const struct rte_bpf_arg memory = { RTE_BPF_ARG_PTR, 1 << 16 };
static const struct rte_bpf_arg number = { RTE_BPF_ARG_RAW, 8 };

/* The validator walks every path, which for some programs takes minutes. So a child tries first. */
static bool loads_in_time(const struct rte_bpf_prm *program)
{
	int status = -1;
	pid_t child = fork();
	if (child == 0) {
		alarm(3);
		rte_bpf_load(program);
		_exit(0);
	}
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* Returns the machine code, or else sets `log`. */
void *compile(const struct ebpf_insn *insns, uint32_t length, const struct symbol *symbols,
	      uint32_t count, char **log)
{
	struct rte_bpf_xsym table[count + 1];
	for (uint32_t i = 0; i < count; i++) {
		table[i] = (struct rte_bpf_xsym){ .name = "symbol" };
		if (symbols[i].is_function) {
			table[i].type = RTE_BPF_XTYPE_FUNC;
			table[i].func.val = symbols[i].address;
			table[i].func.ret = symbols[i].returns_pointer ? memory : number;
		} else {
			table[i].type = RTE_BPF_XTYPE_VAR;
			table[i].var.val = symbols[i].address;
			table[i].var.desc = memory;
		}
	}
	/* Only an mbuf can yield a pointer. Its first word is the buffer, as a context's is. */
	_Static_assert(offsetof(struct rte_mbuf, buf_addr) == 0, "the mbuf has changed");
	struct rte_bpf_prm program = {
		.ins = insns, .nb_ins = length, .xsym = table, .nb_xsym = count,
		.prog_arg = { RTE_BPF_ARG_PTR_MBUF, 16, memory.size },
	};

	size_t logged;
	FILE *stream = open_memstream(log, &logged);
	rte_openlog_stream(stream);
	struct rte_bpf *loaded = NULL;
	if (loads_in_time(&program))
		loaded = rte_bpf_load(&program);
	else
		fputs("its validator does not finish in 3 s", stream);
	rte_openlog_stream(NULL);
	fclose(stream);

	struct rte_bpf_jit jit = { 0 };
	if (loaded)
		rte_bpf_get_jit(loaded, &jit);
	return jit.func;
}
