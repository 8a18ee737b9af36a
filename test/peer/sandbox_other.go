//go:build !linux

package peer

import "syscall"

func sandbox() *syscall.SysProcAttr { return nil }
