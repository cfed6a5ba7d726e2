package report

import (
	"slices"
	"time"
)

// maxRotations is the number of rotations that a report keeps for each subject.
const maxRotations = 12

// extendHistory returns the rotations of previous that belong to the lineages in
// items, with those since, and with the dates that have come by now.
func extendHistory(previous Cluster, items map[Subject]Progress, now time.Time) []Rotation {
	var history []Rotation
	for _, subject := range Subjects() {
		progress, reported := items[subject]
		if !reported {
			continue
		}
		rotations := previous.rotationsUpTo(subject, progress)
		for i := range rotations {
			rotations[i].note(progress, now)
		}
		history = append(history, rotations...)
	}
	slices.SortStableFunc(history, func(a, b Rotation) int { return a.StoredAt.Compare(b.StoredAt) })
	return history
}

// rotationsUpTo returns a subject's rotations, the last of which leads to what is stored now.
func (c Cluster) rotationsUpTo(subject Subject, progress Progress) []Rotation {
	var rotations []Rotation
	// Without an earlier report, only the last rotation is known.
	from := progress.Stored - 1
	if before := c.Items[subject]; before.Lineage == progress.Lineage {
		from = before.Stored
		rotations = slices.DeleteFunc(slices.Clone(c.History), func(rotation Rotation) bool {
			return rotation.Subject != subject || rotation.To > progress.Stored
		})
	}
	if from >= 1 && from < progress.Stored {
		rotations = append(rotations, Rotation{Subject: subject, From: from, To: progress.Stored, StoredAt: progress.RotatedAt})
	}
	return rotations
}

// note dates what has come, and takes back what a restored snapshot has undone.
func (r *Rotation) note(progress Progress, now time.Time) {
	r.LiveAt = reachedAt(r.LiveAt, progress.Generation, r.To, now)
	r.RetiredAt = reachedAt(r.RetiredAt, progress.OldestTrusted, r.From+1, now)
}

// reachedAt returns since when value has been at least target. A value of 0 is not known.
func reachedAt(noted time.Time, value, target int, now time.Time) time.Time {
	switch {
	case value == 0:
		return noted
	case value < target:
		return time.Time{}
	case noted.IsZero():
		return now
	}
	return noted
}

// latestRotations keeps the last few of each subject, so that a token that is
// rotated daily does not push the CAs' out.
func latestRotations(history []Rotation) []Rotation {
	kept := []Rotation{}
	counts := map[Subject]int{}
	for _, rotation := range slices.Backward(history) {
		counts[rotation.Subject]++
		if slices.Contains(Subjects(), rotation.Subject) && counts[rotation.Subject] <= maxRotations {
			kept = append(kept, rotation)
		}
	}
	slices.Reverse(kept)
	return kept
}
