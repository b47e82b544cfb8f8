"""What the automatic schedules of every machine share."""
