// The whole C++ API.
#pragma once

#include "sampan/autograd.h"
#include "sampan/distributed.h"
#include "sampan/error.h"
#include "sampan/export.h"
#include "sampan/extension.h"
#include "sampan/generator.h"
#include "sampan/operators.h"
#include "sampan/ops.h"
#include "sampan/optim.h"
#include "sampan/safetensors.h"
#include "sampan/tensor.h"
#include "sampan/threads.h"
#include "sampan/version.h"
