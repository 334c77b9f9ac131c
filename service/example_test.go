package service_test

import (
	"fmt"
	"io"
	"os"

	"github.com/understudy-ha/understudy/service"
)

func ExampleWriteFunc() {
	count := 41
	frozen := count // A snapshot must not see later changes.
	snapshot := service.WriteFunc(func(w io.Writer) error {
		_, err := fmt.Fprintln(w, frozen)
		return err
	})
	count++
	written, err := snapshot.WriteTo(os.Stdout)
	fmt.Println(count, written, err)
	// Output:
	// 41
	// 42 3 <nil>
}
