package guard

import (
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// openRotatable opens or creates a file for reading and appending. Others may rename the file while it
// is open. That takes FILE_SHARE_DELETE, which os.OpenFile leaves out.
func openRotatable(path string) (*os.File, error) {
	const (
		access = windows.GENERIC_READ | windows.FILE_GENERIC_WRITE&^windows.FILE_WRITE_DATA // so each write appends
		share  = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	)
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, access, share, nil, windows.OPEN_ALWAYS, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}
