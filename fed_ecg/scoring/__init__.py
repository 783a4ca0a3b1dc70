"""What models found against the reference: beats by ANSI/AAMI EC57, and rhythms."""
