package protocol

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"
)

// Lookout surveys the node every [LookoutPeriod], and ends when its facts are other than [Task.Known]. It has no time limit.
const Lookout Action = "lookout"

// LookoutPeriod is the pause between two surveys of a [Lookout].
const LookoutPeriod = 10 * time.Second

// Digest tells facts apart. It is the same on the node and in the plugin, which has the facts from a summary.
func (f *Facts) Digest() string {
	received, _ := DecodeSummary(string(EncodeSummary(Summary{Facts: f}))) // Facts that cannot be sent count as none.
	data, _ := json.Marshal(received.Facts)                                // No field can fail to encode.
	return fmt.Sprintf("%x", sha256.Sum256(data))
}
