package main

import (
	"bufio"
	"strings"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

// tense picks the wording for a real run or a dry one.
func tense(dryRun bool, done, wouldDo string) string {
	if dryRun {
		return wouldDo
	}
	return done
}

func printFiles(cmd *cobra.Command, on host.Host, files []host.File, dryRun bool) {
	for _, file := range files {
		cmd.Println(tense(dryRun, "wrote", "would write"), on.Path(file.Path))
	}
}

// typesName prints a warning, and reports whether the answer is the cluster's name.
func typesName(cmd *cobra.Command, cluster, warning string) bool {
	cmd.PrintErrf("%s\nType the cluster's name to go on: ", warning)
	answer := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(cmd.InOrStdin())
		lines.Scan()
		answer <- strings.TrimSpace(lines.Text())
	}()
	select {
	case text := <-answer:
		return text == cluster
	case <-cmd.Context().Done():
		return false
	}
}
