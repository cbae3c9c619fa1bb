// A loader on cilium/ebpf, which makes the same test runs as skeleton.c.
package main

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/perf"
	"github.com/cilium/ebpf/ringbuf"
	"github.com/cilium/ebpf/rlimit"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	check(rlimit.RemoveMemlock())
	spec, err := ebpf.LoadCollectionSpec(os.Args[1])
	check(err)
	check(spec.RewriteConstants(map[string]interface{}{"banned": uint32(7)}))
	objects, err := ebpf.NewCollection(spec)
	check(err)
	drops, err := ringbuf.NewReader(objects.Maps["drops"])
	check(err)
	passes, err := perf.NewReader(objects.Maps["passes"], 4096)
	check(err)

	for last := byte(6); last < 9; last++ {
		packet := make([]byte, 64)
		packet[5] = last
		verdict, _, err := objects.Programs["filter"].Test(packet)
		check(err)
		fmt.Println("verdict", verdict)
		if verdict == 1 {
			record, err := drops.Read()
			check(err)
			fmt.Println("dropped", binary.LittleEndian.Uint64(record.RawSample))
		} else {
			record, err := passes.Read()
			check(err)
			fmt.Println("passed", binary.LittleEndian.Uint64(record.RawSample))
		}
	}
	var seen uint64
	check(objects.Maps[".bss"].Lookup(uint32(0), &seen))
	fmt.Println("seen", seen)
}
