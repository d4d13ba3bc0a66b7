package text

import (
	"regexp"
	"strings"
	"sync"
)

// Groups collects texts about nodes, so that what is true of many nodes is shown once. Its zero value is ready for use.
type Groups struct {
	// All are in the order in which they were first added.
	All   []*Group
	byKey ByCause[*Group]
}

// Group is a text, and the nodes that it is true of.
type Group struct {
	Text  string
	Nodes []string
}

// Add files the node under each of the texts that is not empty.
func (g *Groups) Add(node string, texts ...string) {
	for _, text := range texts {
		if text != "" {
			group, known := g.index()[text]
			if !known {
				group = &Group{Text: text}
				g.byKey[text] = group
			}
			g.join(group, node)
		}
	}
}

// AddCause files the node with those whose message has the same [Gist]. The first node's message stands for all.
func (g *Groups) AddCause(node, message string) {
	if message != "" {
		group, _ := g.index().File(&Group{Text: message}, message, node)
		g.join(group, node)
	}
}

func (g *Groups) index() ByCause[*Group] {
	if g.byKey == nil {
		g.byKey = ByCause[*Group]{}
	}
	return g.byKey
}

func (g *Groups) join(group *Group, node string) {
	if len(group.Nodes) == 0 {
		g.All = append(g.All, group)
	}
	group.Nodes = append(group.Nodes, node)
}

// String gives the nodes and then the text, in which a command that labels the first node labels the others too.
func (g *Group) String() string {
	const label, mostLabelled = "kubectl label node ", 30
	all := strings.Join(g.Nodes[:min(len(g.Nodes), mostLabelled)], " ")
	return SomeOf(g.Nodes) + ": " + strings.Replace(g.Text, label+g.Nodes[0]+" ", label+all+" ", 1)
}

// ByCause holds one value for all messages that have the same [Gist].
type ByCause[V any] map[string]V

// File returns the value of a message about the nodes, and whether its cause was known. A new cause gets the value fresh.
func (m ByCause[V]) File(fresh V, message string, nodes ...string) (value V, known bool) {
	// A node may be named like a word of the message, so the message also counts with the names left in.
	withNames := Gist(message)
	if value, known = m[withNames]; known {
		return value, true
	}
	gist := Gist(message, nodes...)
	if value, known = m[gist]; !known {
		value = fresh
	}
	m[gist], m[withNames] = value, value
	return value, known
}

// Gist returns what is left of a message without all that differs between nodes with the same fault: the nodes' own names,
// the random ends of pods' names, times, addresses with ports, ids, and words with a digest. It is a key, and never shown.
func Gist(message string, nodes ...string) string {
	for _, node := range nodes {
		message = strings.NewReplacer(" "+node+" ", "  ", " "+node+"'", " '", `"`+node+`"`, `""`).Replace(message)
	}
	return volatile().ReplaceAllString(message, "")
}

// volatile is compiled once, since a report may have a message for each of thousands of nodes.
var volatile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(strings.Join([]string{
		`\S*sha256:\S*`,
		`-[bcdfghjklmnpqrstvwxz2456789]{5}([bcdfghjklmnpqrstvwxz2456789]{5})?\b`, // Kubernetes ends names with these characters.
		`\d{4}[-/]\d\d[-/]\d\d|\b[IWEF]\d{4}\b`,
		`\d\d:\d\d:\d\d(\.\d+)?`,
		`[\d.]+:\d+->`,
		`\b(0x[0-9a-f]+|[0-9a-f]{32,}|[0-9a-f]{8}-[0-9a-f-]{27})\b`,
	}, "|"))
})
