"""What is built: `Package` has the general behaviour, and apex/ what differs for apex."""
