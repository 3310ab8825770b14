// Correct: Go's runtime interrupts its goroutines with signals, and turns a fault into a panic.
package main

import "C"

import (
	"runtime"
	"sync"
)

var nowhere *int

//export run_goroutines
func run_goroutines() {
	var group sync.WaitGroup
	for i := 0; i < 4; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			defer func() { recover() }()
			runtime.GC()
			*nowhere = 1
		}()
	}
	group.Wait()
}

func main() {}
