//go:build !linux

package rig

import "syscall"

// Only Linux has a parent-death signal; elsewhere a test's cleanup must do.
func diesWithParent() *syscall.SysProcAttr { return nil }
