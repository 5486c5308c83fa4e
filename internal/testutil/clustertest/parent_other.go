//go:build !linux

package clustertest

import "syscall"

func endWithParent(*syscall.SysProcAttr, syscall.Signal) {}
