// Every problem that both devices solve.
#pragma once

#include "shared/diffuse.h"
#include "shared/pick.h"
#include "shared/smooth.h"
#include "shared/split.h"
#include "shared/unit_rows.h"
#include "shared/upsample.h"
#include "shared/vote.h"
#include "shared/zoom.h"
