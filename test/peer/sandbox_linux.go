package peer

import "syscall"

// sandbox has a process begin in namespaces of its own, as their root, and end with the thread that started it.
func sandbox() *syscall.SysProcAttr {
	users := []syscall.SysProcIDMap{{Size: 1 << 16}} // Pods run as users other than root.
	return &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings:                users,
		GidMappings:                users,
		GidMappingsEnableSetgroups: true,
		Pdeathsig:                  syscall.SIGKILL,
	}
}
