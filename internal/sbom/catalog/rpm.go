package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	sqlite "github.com/alicebob/sqlittle/db"
	"github.com/knqyf263/go-rpmdb/pkg/bdb"
	rpmdb "github.com/knqyf263/go-rpmdb/pkg/db"
	"github.com/knqyf263/go-rpmdb/pkg/ndb"
	"github.com/sassoftware/go-rpmutils"

	"github.com/kubectl-accel/kubectl-accel/internal/build/apart"
)

// A damaged database makes the libraries panic in goroutines of their own, loop, or allocate
// whatever it claims. So they run in a separate process.
const (
	rpmProcess = "kubectl-accel-rpmdb"
	rpmMemory  = 256 << 20
	rpmTime    = 30 * time.Second
)

// The files in which rpm keeps its packages, one for each kind of database.
const (
	rpmSQLite   = "rpmdb.sqlite"
	rpmBerkeley = "Packages"
	rpmNDB      = "Packages.db"
)

// tagModularityLabel is RPMTAG_MODULARITYLABEL, which the library has no name for.
const tagModularityLabel = 5096

func init() { apart.Serve(rpmProcess, rpmJob.run) }

// rpmJob is a scratch copy of a database. Kind is the name that it has in the image.
type rpmJob struct{ Path, Kind string }

func readRPMDatabase(ctx context.Context, job rpmJob, limit time.Duration) (file File, err error) {
	out, err := apart.Run(ctx, rpmProcess, job, apart.Limits{Memory: rpmMemory, Time: limit})
	if errors.Is(err, apart.ErrTime) {
		// A note in the SBOM would make the bundle's digest depend on the speed of the machine.
		return file, fmt.Errorf("reading its RPM database %s took more than %s; run the command again, "+
			"and if that fails too, repair the database in the image with 'rpm --rebuilddb'", job.Kind, limit)
	}
	if errors.As(err, new(apart.RefusedError)) || errors.Is(err, apart.ErrLimit) || errors.Is(err, apart.ErrPanic) {
		return File{Unread: badDatabase}, nil
	} else if err != nil {
		return file, err
	}
	err = json.Unmarshal(out, &file)
	return file, err
}

func (j rpmJob) run() ([]byte, error) {
	var list packageList
	var file File
	err := j.eachHeader(func(blob []byte) {
		header, err := rpmutils.ReadHeader(io.MultiReader(bytes.NewReader(rpmPreamble()), bytes.NewReader(blob)))
		if err != nil {
			file.Unread = badDatabase
			return
		}
		// rpm stores each key that it trusts as a package.
		if p := rpmPackage(header); p.Name != "gpg-pubkey" && !list.add(p) {
			file.Unread = badDatabase
		}
		names, _ := header.GetStrings(rpmutils.OLDFILENAMES) // A package may have no files.
		for _, name := range names {
			file.Owned.add(name)
		}
	})
	if err != nil {
		return nil, err
	}
	file.Installed = list.packages
	return json.Marshal(file)
}

func (j rpmJob) eachHeader(visit func([]byte)) (err error) {
	var db rpmdb.RpmDBInterface
	switch j.Kind {
	case rpmBerkeley:
		db, err = bdb.Open(j.Path)
	case rpmNDB:
		db, err = ndb.Open(j.Path)
	default:
		return eachSQLiteHeader(j.Path, visit)
	}
	if err != nil {
		return err
	}
	defer db.Close()
	for entry := range db.Read() {
		if entry.Err != nil {
			return entry.Err
		}
		visit(entry.Value)
	}
	return nil
}

// eachSQLiteHeader uses a small reader of SQLite's file format. go-rpmdb needs all of SQLite for that, which is slow to compile.
func eachSQLiteHeader(path string, visit func([]byte)) error {
	if err := clearWALMode(path); err != nil {
		return err
	}
	db, err := sqlite.OpenFile(path)
	if err != nil {
		return err
	}
	defer db.Close()
	table, err := db.Table("Packages")
	if err != nil {
		return err
	}
	return table.Scan(func(_ int64, columns sqlite.Record) (stop bool) {
		for _, column := range columns {
			if blob, ok := column.([]byte); ok {
				visit(blob)
			}
		}
		return false
	})
}

// clearWALMode marks a database as one without a write-ahead log, since the reader refuses the others.
// The pages are the same in both modes: https://www.sqlite.org/fileformat.html#file_format_version_numbers.
func clearWALMode(path string) error {
	const versionsOffset = 18
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{1, 1}, versionsOffset)
	return errors.Join(err, f.Close())
}

// rpmPreamble makes a header from a database read as a package file. It is a lead, an empty signature and the header's magic.
func rpmPreamble() []byte {
	const leadSize, introSize, magicSize = 96, 16, 8
	const leadMagic, headerMagic = "\xed\xab\xee\xdb", "\x8e\xad\xe8\x01"
	preamble := make([]byte, leadSize+introSize+magicSize)
	copy(preamble, leadMagic)
	copy(preamble[leadSize:], headerMagic)
	copy(preamble[leadSize+introSize:], headerMagic)
	return preamble
}

func rpmPackage(header *rpmutils.RpmHeader) Package {
	text := func(tag int) string {
		value, _ := header.GetString(tag) // A tag that is missing is left out.
		return value
	}
	p := Package{
		Type: RPM, Name: text(rpmutils.NAME), Version: text(rpmutils.VERSION) + "-" + text(rpmutils.RELEASE), Arch: text(rpmutils.ARCH),
		Source: text(rpmutils.SOURCERPM), Stream: text(tagModularityLabel), License: text(rpmutils.LICENSE),
	}
	if epoch, err := header.GetUint32s(rpmutils.EPOCH); err == nil && len(epoch) == 1 {
		p.Version = fmt.Sprintf("%d:%s", epoch[0], p.Version)
	}
	return p
}
