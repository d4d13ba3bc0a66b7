package packaging

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"html"
	"path/filepath"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Key is a signing key that lives only in memory.
type Key struct {
	entity *openpgp.Entity
	// Public is the armoured public key.
	Public []byte
}

// NewKey makes a key.
func NewKey() (*Key, error) {
	entity, err := openpgp.NewEntity("stand-in repository", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	w, err := armor.Encode(&out, openpgp.PublicKeyType, nil)
	if err != nil {
		return nil, err
	}
	err = errors.Join(entity.Serialize(w), w.Close())
	return &Key{entity: entity, Public: append(out.Bytes(), '\n')}, err
}

// SHA256 is the checksum that pins Public.
func (k *Key) SHA256() string { return fmt.Sprintf("%x", sha256.Sum256(k.Public)) }

// WriteApt writes one suite of an apt repository, with the component main, under dir.
func (k *Key) WriteApt(dir, suite string, packages ...Package) error {
	var index bytes.Buffer
	for _, p := range packages {
		data, err := p.Bytes()
		if err != nil {
			return err
		}
		name := "pool/main/" + p.FileName()
		fmt.Fprintf(&index, "%sFilename: %s\nSize: %d\nSHA256: %x\n\n", p.control(), name, len(data), sha256.Sum256(data))
		if err := writeFile(filepath.Join(dir, name), data); err != nil {
			return err
		}
	}
	packed, err := Gzip(index.Bytes())
	if err != nil {
		return err
	}
	const name = "main/binary-amd64/Packages"
	release := fmt.Appendf(nil, "Codename: %s\nDate: %s\nArchitectures: amd64\nComponents: main\nSHA256:\n %x %d %s\n %x %d %s.gz\n",
		suite, time.Unix(built, 0).UTC().Format(time.RFC1123),
		sha256.Sum256(index.Bytes()), index.Len(), name, sha256.Sum256(packed), len(packed), name)

	dir = filepath.Join(dir, "dists", suite)
	return errors.Join(
		writeFile(filepath.Join(dir, name), index.Bytes()),
		writeFile(filepath.Join(dir, name+".gz"), packed),
		k.WriteSigned(filepath.Join(dir, "Release"), ".gpg", release),
		k.writeClearSigned(filepath.Join(dir, "InRelease"), release),
	)
}

// WriteFlatApt writes a flat apt repository under dir, whose only sums are SHA-512.
func (k *Key) WriteFlatApt(dir string, packages ...Package) error {
	var index []byte
	for _, p := range packages {
		data, err := p.Bytes()
		if err != nil {
			return err
		}
		index = fmt.Appendf(index, "%sFilename: ./%s\nSize: %d\nSHA512: %x\n\n", p.control(), p.FileName(), len(data), sha512.Sum512(data))
	}
	release := fmt.Appendf(nil, "Codename: stable\nComponents: main\nDate: %s\nSHA512:\n %x %d Packages\n",
		time.Unix(built, 0).UTC().Format(time.RFC1123), sha512.Sum512(index), len(index))
	return errors.Join(
		Write(dir, packages...), writeFile(filepath.Join(dir, "Packages"), index), k.writeClearSigned(filepath.Join(dir, "InRelease"), release),
	)
}

// WriteYum writes a yum repository under dir.
func (k *Key) WriteYum(dir string, packages ...Package) error {
	index := fmt.Appendf(nil, `<?xml version="1.0" encoding="UTF-8"?>
<metadata xmlns="http://linux.duke.edu/metadata/common" xmlns:rpm="http://linux.duke.edu/metadata/rpm" packages="%d">
`, len(packages))
	for _, p := range packages {
		data, err := p.Bytes()
		if err != nil {
			return err
		}
		name := "Packages/" + p.FileName()
		index = fmt.Appendf(index, `<package type="rpm"><name>%s</name><arch>%s</arch><version epoch="0" ver="%s" rel="%s"/>
<checksum type="sha256" pkgid="YES">%x</checksum><size package="%d"/><location href="%s"/>
<format><rpm:provides>%s</rpm:provides><rpm:requires>%s</rpm:requires></format></package>
`, p.Name, p.arch(), p.Version, p.Release, sha256.Sum256(data), len(data), name, yumEntries(p.Provides), yumEntries(p.Depends))
		if err := writeFile(filepath.Join(dir, name), data); err != nil {
			return err
		}
	}
	packed, err := Gzip(append(index, "</metadata>\n"...))
	if err != nil {
		return err
	}
	const name = "repodata/primary.xml.gz"
	repomd := fmt.Appendf(nil, `<?xml version="1.0" encoding="UTF-8"?>
<repomd xmlns="http://linux.duke.edu/metadata/repo"><data type="primary">
<checksum type="sha256">%x</checksum><location href="%s"/><size>%d</size>
</data></repomd>
`, sha256.Sum256(packed), name, len(packed))
	return errors.Join(writeFile(filepath.Join(dir, name), packed), k.WriteSigned(filepath.Join(dir, "repodata/repomd.xml"), ".asc", repomd))
}

func yumEntries(relations []string) string {
	var out strings.Builder
	for _, relation := range relations {
		words := strings.Fields(relation)
		fmt.Fprintf(&out, `<rpm:entry name="%s"`, html.EscapeString(words[0]))
		if len(words) == 3 {
			flags := map[string]string{"<": "LT", "<=": "LE", "=": "EQ", ">=": "GE", ">": "GT"}[words[1]]
			version, release, _ := strings.Cut(words[2], "-")
			fmt.Fprintf(&out, ` flags="%s" epoch="0" ver="%s" rel="%s"`, flags, version, release)
		}
		out.WriteString("/>")
	}
	return out.String()
}

// WriteSigned writes a file and, under its name with suffix, a detached signature.
func (k *Key) WriteSigned(name, suffix string, data []byte) error {
	var signature bytes.Buffer
	if err := openpgp.ArmoredDetachSign(&signature, k.entity, bytes.NewReader(data), nil); err != nil {
		return err
	}
	return errors.Join(writeFile(name, data), writeFile(name+suffix, append(signature.Bytes(), '\n')))
}

func (k *Key) writeClearSigned(name string, data []byte) error {
	var out bytes.Buffer
	w, err := clearsign.Encode(&out, k.entity.PrivateKey, nil)
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	return writeFile(name, append(out.Bytes(), '\n'))
}
