// Prints which types of map take BTF, with a type for the key and without.

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <stdio.h>

int main(void) {
  struct btf *btf = btf__new_empty();
  int word = btf__add_int(btf, "int", 4, 0);
  int inner = bpf_map_create(BPF_MAP_TYPE_ARRAY, "inner", 4, 4, 1, NULL);
  if (inner < 0 || btf__load_into_kernel(btf)) return 3;
  for (int type = BPF_MAP_TYPE_HASH; type <= BPF_MAP_TYPE_SOCKHASH; type++) {
    int holds_maps = type == BPF_MAP_TYPE_ARRAY_OF_MAPS || type == BPF_MAP_TYPE_HASH_OF_MAPS;
    // A stack trace does not fit in four bytes.
    for (int has_key = 0; has_key < 2 && type != BPF_MAP_TYPE_STACK_TRACE; has_key++) {
      LIBBPF_OPTS(bpf_map_create_opts, options, .btf_fd = btf__fd(btf), .btf_value_type_id = word,
                  .btf_key_type_id = has_key ? word : 0, .inner_map_fd = holds_maps ? inner : 0);
      int map = bpf_map_create(type, "typed", 4, 4, 1, &options);
      printf("type %d, key %d: %d\n", type, has_key, map < 0 ? map : 0);
    }
  }
}
