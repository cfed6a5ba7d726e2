package pki

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Calendar units. A year is 365 days.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
	// MaxDuration is the longest duration that ParseDuration takes.
	MaxDuration = 100 * Year
)

var longUnits = regexp.MustCompile(`^(?:(\d{1,6}(?:\.\d{1,6})?)y)?(?:(\d{1,6}(?:\.\d{1,6})?)d)?(\d.*)?$`)

// ParseDuration reads a positive duration in Go's units, after optional years
// and days: "10y", "90d", "1d12h", "45m".
func ParseDuration(text string) (time.Duration, error) {
	malformed := fmt.Errorf("%.40q is not a duration; write a number and a unit (y, d, h, m or s), such as \"10y\" or \"1d12h\"", text)
	parts := longUnits.FindStringSubmatch(text)
	if parts == nil || text == "" {
		return 0, malformed
	}
	var rest time.Duration
	if parts[3] != "" {
		var err error
		if rest, err = time.ParseDuration(parts[3]); err != nil {
			return 0, malformed
		}
	}
	years, _ := strconv.ParseFloat(parts[1], 64) // 0 when absent
	days, _ := strconv.ParseFloat(parts[2], 64)
	long := years*float64(Year) + days*float64(Day)
	if total := long + float64(rest); total <= 0 || total > float64(MaxDuration) {
		return 0, fmt.Errorf("the duration %.40q must be above zero and at most 100y", text)
	}
	return time.Duration(long) + rest, nil
}

// FormatDuration writes d so that ParseDuration gives it back, in the largest
// unit that divides it.
func FormatDuration(d time.Duration) string {
	for i, unit := range []time.Duration{Year, Day, time.Hour, time.Minute} {
		if d%unit == 0 {
			return fmt.Sprintf("%d%c", int64(d/unit), "ydhm"[i])
		}
	}
	return d.String()
}
