// Command restart asks a test cluster's service manager to restart a node. Its
// one argument is that node's URL there.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: restart URL")
	}
	resp, err := http.Post(os.Args[1], "", nil)
	if err != nil {
		log.Fatal(err)
	}
	reason, _ := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		log.Fatalf("%s", reason)
	}
}
