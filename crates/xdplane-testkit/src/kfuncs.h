/* The kernel functions for dynptrs, strings and critical sections, which no installed header has. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

typedef struct bpf_dynptr dynptr;

int bpf_dynptr_from_xdp(struct xdp_md *, __u64, dynptr *) __ksym;
int bpf_dynptr_from_skb(struct __sk_buff *, __u64, dynptr *) __ksym;
int bpf_dynptr_from_skb_meta(struct __sk_buff *, __u64, dynptr *) __ksym;
void *bpf_dynptr_slice(const dynptr *, __u64, void *, __u64) __ksym;
void *bpf_dynptr_slice_rdwr(const dynptr *, __u64, void *, __u64) __ksym;
int bpf_dynptr_adjust(dynptr *, __u64, __u64) __ksym;
int bpf_dynptr_clone(const dynptr *, dynptr *) __ksym;
int bpf_dynptr_copy(const dynptr *, __u64, const dynptr *, __u64, __u64) __ksym;
int bpf_dynptr_memset(const dynptr *, __u64, __u64, __u8) __ksym;
__u64 bpf_dynptr_size(const dynptr *) __ksym;
_Bool bpf_dynptr_is_null(const dynptr *) __ksym;
_Bool bpf_dynptr_is_rdonly(const dynptr *) __ksym;
int bpf_xdp_pull_data(struct xdp_md *, __u32) __ksym;

int bpf_strcmp(const char *, const char *) __ksym;
int bpf_strcasecmp(const char *, const char *) __ksym;
int bpf_strncasecmp(const char *, const char *, unsigned long) __ksym;
int bpf_strchr(const char *, char) __ksym;
int bpf_strnchr(const char *, unsigned long, char) __ksym;
int bpf_strchrnul(const char *, char) __ksym;
int bpf_strrchr(const char *, int) __ksym;
int bpf_strlen(const char *) __ksym;
int bpf_strnlen(const char *, unsigned long) __ksym;
int bpf_strspn(const char *, const char *) __ksym;
int bpf_strcspn(const char *, const char *) __ksym;
int bpf_strstr(const char *, const char *) __ksym;
int bpf_strnstr(const char *, const char *, unsigned long) __ksym;
int bpf_strcasestr(const char *, const char *) __ksym;
int bpf_strncasestr(const char *, const char *, unsigned long) __ksym;

void bpf_rcu_read_lock(void) __ksym;
void bpf_rcu_read_unlock(void) __ksym;
void bpf_preempt_disable(void) __ksym;
void bpf_preempt_enable(void) __ksym;
void bpf_local_irq_save(unsigned long *) __ksym;
void bpf_local_irq_restore(unsigned long *) __ksym;
